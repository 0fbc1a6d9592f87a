"""Where sensitive values show themselves. Each pattern's first group is the value."""

from __future__ import annotations

import re

# `token` must end the name, so max_num_batched_tokens and tokenizer are no secrets.
SECRET_NAME = (
    r"(?:api[-_]?keys?|access[-_]?key(?:[-_]?id)?|secret(?:[-_]?key)?|private[-_]?key|[-_]key(?-i:(?<=_KEY))"
    r"|passw(?:or)?d|passphrase|credentials?|token)"
)
# Tokenizer settings that end in "token" too.
NOT_SECRET_NAME = re.compile(
    r"(?:bos|eos|pad|unk|sep|cls|mask|stop|start|end|special|image|video|audio|first|last|next|new|per|max|num"
    r"|unexpected|invalid)[-_ ]token$|tiktoken$",
    re.IGNORECASE,
)
_VALUE = r"""[^\s"'`,;&\\)\]}]{1,2000}"""
NAMED_SECRET = re.compile(
    rf"""(?P<name>{SECRET_NAME})\\?["']?(?:\]?[ ]?=[ ]?|(?P<colon>:)[ ]?)"""
    rf"""(?P<values>\[[^\]\n]{{0,2000}}\]|"[^"\n]{{1,2000}}"|'[^'\n]{{1,2000}}'|\\?["']?{_VALUE})""",
    re.IGNORECASE,
)
SECRET_FLAG = re.compile(
    rf"""--[\w-]{{0,30}}?(?P<name>{SECRET_NAME})(?P<values>(?:[ \t]+(?!-)["']?{_VALUE}["']?){{1,8}})""", re.IGNORECASE
)

_LOGIN_FLAG = r"""(?<![\w-])(?:-[uU]|--(?:proxy-)?user)[ =]["']?"""
_NO_GROUP = r"(?!(?:\d{1,6}|root|users|vllm|nogroup)(?![^\s\"']))"  # docker's --user takes USER:GROUP

SECRETS = [
    re.compile(pattern)
    for pattern in (
        r"\b(hf_[A-Za-z0-9]{16,})",
        r"\b((?:sk|nvapi|glpat|xox[abprs])-[\w-]{16,})",
        r"\b((?:gh[opusr]|github_pat)_\w{20,})",
        r"\b((?:AKIA|ASIA)[A-Z0-9]{16})\b",
        r"\b(AIza[\w-]{30,})",
        r"(?<![\w-])(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})",
        r"\b[Bb]earer ([\w.~+/=-]{6,})",
        r"\b[Cc]ookie[\"']?: ?[\"']?[\w.-]{1,60}=([^\s\"';]{6,})",
        r"""[Aa]uthorization["']?: ?["']?(?:Basic|[Tt]oken) ([\w.~+/=-]{6,})""",
        r"://[^\s/:@]{0,100}:([^\s/@]{1,300})@",
        rf"""{_LOGIN_FLAG}[\w.@-]{{1,64}}:{_NO_GROUP}([^\s"']{{1,300}})""",
        r"""\blogin(?: [^\s|;&]{1,200}){0,4}? -p ["']?([^\s"']{1,300})""",
        # Commands that put a space between the name and the value.
        rf"""\b(?:ENV|setenv|setx|set(?: -\w{{1,3}})?|login)(?: [\w-]{{0,60}}?(?i:{SECRET_NAME})|(?<=wandb login))"""
        rf""" {{1,8}}["']?(?=[^\s"']{{0,40}}\d)(?![-=])([^\s"']{{6,300}})""",
        r"[?&](?:sig|key|X-Amz-Signature|X-Goog-Signature|Signature)=([^\s&\"']{6,})",
    )
]
SECRETS_OVER_LINES = [
    re.compile(r"(?<=PRIVATE KEY-----)\s{1,4}([A-Za-z0-9+/=\s]{40,8000}?)\s{1,4}-----END"),
    re.compile(rf"""(?i)name: ?["']?\w{{0,60}}{SECRET_NAME}["']?\s{{1,80}}value: ?["']?([^\s"']+)"""),  # Kubernetes
]
# MAC addresses, and InfiniBand GUIDs.
HARDWARE_ADDRESSES = [
    re.compile(r"(?<![\w:])((?:[0-9a-fA-F]{2}:){5}[0-9a-fA-F]{2}|(?:[0-9a-f]{4}:){3}[0-9a-f]{4})(?![\w:])")
]
EMAILS = [re.compile(r"(?<![\w.+:/-])([\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,5}\.[A-Za-z]{2,20})\b(?!:[~/])")]
GPU_UUIDS = [re.compile(r"\b(?:GPU|MIG)-([0-9a-f]{8}(?:-[0-9a-f]{1,12}){0,4})\b")]  # CUDA takes a prefix too

_NAME = r"([A-Za-z0-9_][\w.-]{0,63})"
USERS = [
    re.compile(pattern)
    for pattern in (
        rf"/(?:home\w{{0,4}}|Users|users?|u|scratch)/{_NAME}",
        rf"/(?:data\d?|mnt|nfs|raid|work|lustre|gpfs)/{_NAME}/(?:\.(?:cache|conda|local|venv)|(?:mini|ana)conda\d?|miniforge\d?)/",
        r"[A-Za-z]:\\{1,2}Users\\{1,2}([^\\/:\n]{1,40})\\",
        rf"/(?:torchinductor_|pytest-of-){_NAME}",
        rf"\b(?:USER|USERNAME|LOGNAME|SLURM_JOB_USER)={_NAME}",
        rf"(?<![\w.+/-]){_NAME}@[\w.-]{{1,63}}(?::[~/]| [^\s\]]{{1,60}}\][$#])",
        rf"{_LOGIN_FLAG}{_NAME}:",
        rf"://{_NAME}(?::[^\s/@]{{1,300}})?@",
    )
]

_HOST = r"([A-Za-z0-9][\w.-]{0,252})"
HOSTS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rf"://(?:[^\s/@]{{1,400}}@)?{_HOST}",
        rf"(?<![\w.-]){_HOST}:\d+:\d+ \[\d+\] ",  # NCCL
        rf"^\W{{0,4}}[A-Z][a-z]{{2}} [ \d]\d \d\d:\d\d:\d\d {_HOST} [^\s:]{{1,80}}:",  # syslog
        rf"^\[{_HOST}:\d+(?::\d+:\d+| :\d+)?\] ",  # Open MPI and UCX
        rf"\w@{_HOST}(?::[~/]| [^\s\]]{{1,60}}\][$#])",  # a shell prompt
        rf"""(?i:host(?:name)?|_addr(?:ess)?|_ip|_server|_endpoint|_comm_id|node_?name|nodelist)"""
        rf"""["']?(?:=| {{0,12}}: )["']?{_HOST}""",
        rf"--(?:[\w-]{{0,30}}[-_])?(?:host|addr|address|ip|endpoint)[ =][\"']?{_HOST}",
        rf"\b(?:on|to|from) (?:host|node) ['\"]?(?=[\w.-]{{0,60}}[\d.-])(?=[A-Za-z]){_HOST}",
        r"(?<![\w./-])(?!self\.)((?:[\w-]{1,63}\.){1,8}(?:internal|local|lan|corp|intranet|svc|localdomain))(?![\w(]|\.\w)",
        r"(?<![\w./-])((?:[\w-]{1,63}\.){1,8}(?:com|net|org|io|ai|edu|gov|cloud|cn|de|uk)):\d{2,5}\b",
        # As ping writes it.
        r"(?<![\w./-])((?=[\w.-]{0,60}[\d-])[A-Za-z][\w.-]{2,62}) \((?:10|172|192)(?:\.\d{1,3}){3}\)",
        r"\b(ip-\d{1,3}-\d{1,3}-\d{1,3}-\d{1,3})\b",
    )
]
# The lookbehind spares versions: name==12.8.4.1, CUBLAS_VERSION=12.9.1.4, libcudnn.so.9.1.0.70.
ADDRESSES = re.compile(
    r"(?<![\w.+-])(?<![=<>~]=)(?<!VERSION=)(?<![Vv]ersion )(?<![Vv]ersion: )(?<![vV][lL][lL][mM] )"
    r"\d{1,3}(?:\.\d{1,3}){3}(?![\w+-]|\.\w)"
    r"|(?<![\w:])(?:[0-9a-fA-F]{0,4}:){2,7}[0-9a-fA-F]{1,4}(?![\w:])"
)
MAYBE_ADDRESS = re.compile(
    r"\.\d{1,3}\.\d{1,3}\.\d|::|(?::[0-9a-fA-F]{1,4}){7}"
)  # cheap, and a clock time does not pass
# What stands before a four-part version in a package list.
BEFORE_VERSION = re.compile(
    r"""(?i)(?:\[(?:conda|pip3?)\] +[\w.-]+|\b(?:nvidia[-_]|cuda[-_]|libcu|libn[vp]|cudnn|cublas|cufft|opencv)[\w.-]*"""
    r"""(?<!host)(?<!addr)(?<!_ip)|version)["']?(?: *:)?[ \t(]+["']?$"""
)
# A row of `pip list`. A list of hosts looks the same, so a private address there is still hidden.
PACKAGE_ROW = re.compile(r"(?:[a-z][\w.-]{1,60} {2,}|vllm: )[\d.]+\s*")

PUBLIC_HOSTS = re.compile(
    r"(?:.+\.)?(?:localhost|github\.com|githubusercontent\.com|huggingface\.co|hf\.co|w3\.org|pytorch\.org|nvidia\.com"
    r"|vllm\.ai|flashinfer\.ai|sglang\.ai|python\.org|pydantic\.dev|ray\.io)",
    re.IGNORECASE,
)
SOURCE_FILE = re.compile(r".+\.(?:py|cc|cpp|cu|cuh|h|hpp|so|md)")  # [core.py:12] looks like [host:pid]
# Accounts that name no person. Several are also words that a diagnosis rests on.
COMMON_WORDS = frozenset(
    "root user users admin app local lib bin share src data models workspace python torch vllm flashinfer sglang "  # noqa: SIM905
    "ray triton nvidia cuda gpu cpu docker none null true false auto default tmp".split()
)
_PLAIN_NUMBER = re.compile(r"[ :=.\[]\d{1,9}\b")
NOT_VALUES = re.compile(r"none|null|true|false|\*+|\$.*|<.*|&lt;.*|os\..*", re.IGNORECASE)


def secret_values(match: re.Match[str]) -> list[str]:
    name = match.string[max(0, match.start("name") - 12) : match.end("name")]
    if NOT_SECRET_NAME.search(name):
        return []
    given = match["values"].strip()
    quoted = re.findall(r"""["']([^"'\\]+)""", given) if given[0] in "[\"'\\" else given.split()
    values = [value for value in quoted if value.strip(", ]") and not NOT_VALUES.fullmatch(value)]
    if match.groupdict().get("colon") and given[0] not in "[\"'\\":
        # "token: expected" is prose more often than it is configuration.
        return [value for value in values if not value.isalpha() and not value.isdecimal()]
    return values


def shape_of(line: str) -> str:
    """Without its plain numbers. A log has few shapes, so each is searched once."""
    return _PLAIN_NUMBER.sub("", line)
