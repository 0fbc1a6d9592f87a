"""User and host names that no setting announces: their place in a path, a URL or a tool's output gives them away."""

from __future__ import annotations

import re
from collections.abc import Iterator

from diagtools.facts.redact.finder import Finder, Span, span_of
from diagtools.facts.redact.hints import compiled
from diagtools.facts.redact.model_names import names_a_model
from diagtools.facts.redact.personal import HOST, USER, is_personal, names_in
from diagtools.facts.redact.secret_forms import LOGIN_FLAG, LOGIN_IN_URL, PASSWORD_IN_URL
from diagtools.facts.redact.unescaped import Reading
from diagtools.facts.redact.value_bounds import Value

_HOMES = r"/(?:home\w{0,4}|Users|users?|u|scratch|people)"
_HOME_HINT = "/(?:home|user|u/|scratch|people)"
_REMOTE = r"\b(?:ssh|scp|sftp|rsync|mosh|ssh-copy-id)\b[^\n@]{0,200}?\s"
# What follows `user@host`.
_AFTER_PROMPT = (
    r"(?=:[~/]"  # ann@gpu-7:~$
    r"| [^\s\]]{1,60}\][$#]"  # [ann@gpu-7 src]$
    r"| \S{1,60} [%$] "  # ann@gpu-7 src % ls
    r"|'s password|: Permission denied)"  # ssh
)
_NOT_A_WORD = r"(?=[\w.-]{0,60}?(?:\d|[.-]\w))"
_SYSLOG_TIME = (
    r"(?:[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d(?:\.\d{1,9})?"  # Mar  4 10:00:00
    r"|\d{4}-\d\d-\d\dT[\d:.]{8,18}[+-][\d:]{4,5})"  # 2026-03-04T10:00:00+01:00
)
_DOMAIN = r"(?<![\w./-])(?!self\.)(?:[\w-]{1,63}\.){1,8}"
_AD_DOMAIN = r"(?:[A-Z][A-Z0-9_-]{1,30}|[\w.-]{1,100}\.(?:com|org|net|edu|local|corp|example))"
_SAYS_USER = r"\b(?:[Ll]ogged in as:?|(?:password|publickey) for(?: user)?|(?:for|as|by|of) user)"
_SAYS_HOST = r"\b(?i:(?:on|to|from|of|for|resolve) (?:host|node|machine)|hostname|node/)"
_SAYS_PEER = r"\b(?:[Cc]onnect(?:ing|ion|ed)? to|Last login: .{10,40} from|assigned \S{1,200} to)"
_SLURM_SAYS = r"\b(?:srun|sbatch|salloc): (?:error: |Nodes? )(?:Node failure on )?"
_TOP_LEVEL = "(?:com|net|org|io|ai|edu|gov|cloud|cn|de|uk|example)"
_MODE_AND_LINKS = r"(?<![\w-])[-dlcbs][-rwxsStT]{9}[.+@]? +\d+ +"  # ls -l
_MODE_HINT = "r[-w][-xs][-r][-w]"
_TERMINAL_HINTS = (r" \? ", "pts/", "tty")
_OPEN_FILE = "(?:CHR|REG|IPv[46]) "

USERS = [
    Finder("/home/ann/x", rf"{_HOMES}/(?:users?/)?({USER})", _HOME_HINT),
    Finder(
        "/home/CORP/ann/x",
        rf"{_HOMES}/{_AD_DOMAIN}[/\\]{{1,2}}({USER})",
        _HOME_HINT,
    ),
    Finder(
        "/disk1/ann/miniconda3/lib",
        rf"/({USER})/(?:\.(?:cache|conda|local|ssh|config)|(?:mini|ana)conda\d?|miniforge\d?)/",
        r"/\.(?:cache|conda|local|ssh|config)/",
        r"conda\d?/",
        "miniforge",
    ),
    Finder("/data/ann/.venv/bin", rf"/(?:data\d?|mnt|nfs|raid|work|lustre|gpfs)/({USER})/\.venv/", r"/\.venv/"),
    Finder("C:\\Users\\Ann Lee\\x.py", r"[A-Za-z]:\\{1,2}Users\\{1,2}([^\\/:\n>\"']{1,40})(?=[\\>\"'])", r"\\users"),
    Finder(
        "/tmp/torchinductor_ann",
        rf"/(?:torchinductor_|pytest-of-|hsperfdata_)({USER})",
        "/(?:torchinductor_|pytest-of-|hsperfdata_)",
    ),
    Finder("~ann/x", rf"(?<![\w~/])~({USER})/", "~[a-z]"),
    Finder("ann@gpu-7:~$ ls", rf"(?<![\w.+/-])({USER})@{HOST}{_AFTER_PROMPT}", "@"),
    Finder("ssh ann@gpu-7", rf"{_REMOTE}({USER})@", "@"),
    Finder("curl -u ann:x", rf"{LOGIN_FLAG}({USER}):", "-(?:u|a |auth|creds)"),
    Finder("squeue -u ann", rf"\b(?:login|squeue|sacct|scancel|mysql|psql)\b[^\n]{{0,200}}? -[uU] ?({USER})", " -u"),
    Finder("https://ann:x@localhost", LOGIN_IN_URL, "@"),
    Finder("uid=1001(ann)", rf"\b[ug]id=\d{{1,10}}\(({USER})\)", r"id=\d+\("),
    Finder(
        "Logged in as ann",
        rf"""{_SAYS_USER} ["']?({USER})(?![\w@]|://)""",
        " user ",
        " in as",
        "(?:password|publickey) for",
    ),
    Finder("drwxr-xr-x 2 ann staff 64", rf"{_MODE_AND_LINKS}({USER}) ", _MODE_HINT),
    Finder("-rw-r--r-- 1 root lab 64", rf"{_MODE_AND_LINKS}\S{{1,64}} +({USER}) +\d", _MODE_HINT),
    Finder("Uid: ( 1001/ ann)", rf"[UG]id: \( *\d+/ *({USER})\)", r"id: \("),  # stat
    Finder(
        "ann 4121 98.0 2.1 9000 800 ? Sl",  # ps aux
        rf"(?<![\w.-])({USER})\+? +\d{{1,7}} +\d{{1,4}}(?:\.\d)? +\d{{1,3}}\.\d +\d+ +\d+ +(?:\?|pts/|tty)",
        *_TERMINAL_HINTS,
    ),
    Finder(
        "ann 4121 1 99 10:02 ? 01:02:03 python",  # ps -ef
        rf"(?<![\w.-])({USER})\+? +\d{{1,7}} +\d{{1,7}} +\d{{1,3}} +[\w:]{{4,7}} +(?:\?|pts/|tty)",
        *_TERMINAL_HINTS,
    ),
    Finder("ann pts/0 2026-03-04", rf"(?m)^({USER}) +(?:pts/|tty)\d", "pts/", "tty"),  # who
    Finder("4121 ann 20 0 90.1g", rf"(?<![\w.])\d{{1,7}} ({USER})\+? +20 +0 +\d", " 20  ? ?0 "),  # top
    Finder(
        "python 4121 ann mem CHR 195,0",
        rf"(?<![\w.])\d{{1,7}} +({USER}) +(?:mem|\d+[rwu]) +{_OPEN_FILE}",
        " chr ",
        " ipv[46] ",
        " reg ",
    ),  # lsof
    Finder("ann 4121 F...m python", rf"(?<![\w./-])({USER}) +\d{{1,7}} [Ff.]\.\.[e.][m.] ", r"\.\.[e.][m.] "),  # fuser
    Finder("| ann(7012M)", rf"(?<![\w./-])({USER})(?::[\w./-]{{1,40}})?\(\d+M\)", r"m\)"),  # gpustat
    Finder("ann:x:1001:1001:Ann Lee:/home", rf"(?<![\w.-])({USER}):[x*]:\d+:\d+:", r":[x*]:\d"),  # /etc/passwd
    Finder("ann:x:1001:1001:Ann Lee:/home", r":[x*]:\d+:\d+:([^:,\n]{2,60})[:,]", r":[x*]:\d"),
    Finder("/mnt/c/Users/Ann Lee/x", r"/Users/(\w[\w.'-]{0,40}(?:\\? \w[\w.'-]{0,40}){1,3})/", "/users/"),
    Finder(
        "Author: Ann Lee <a@b.example>",
        r"(?:Author|Signed-off-by|Co-authored-by): +([^\n<>@]{2,60}?) <",
        "author:",
        "-by:",
    ),
]
HOSTS = [
    Finder(
        "tcp://gpu-7:1",
        rf"""(?<!file)://(?:[^\s/:"]{{0,100}}(?::{PASSWORD_IN_URL})?@(?=\w))?({HOST})""",
        "://",
    ),
    Finder("gpu-7:12:34 [0] NCCL INFO", rf"(?<![\w.-])({HOST}):\d{{1,9}}:\d{{1,9}} \[\d{{1,9}}\] ", r"\[\d{1,9}\] "),
    Finder(
        "Mar  4 10:00:00 gpu-7 kernel: NVRM",
        rf"(?m)^\W{{0,4}}{_SYSLOG_TIME} ({HOST}) [^\s:]{{1,80}}:",
        r" [ \d]\d \d\d:",
        r"t\d\d:[\d:.]{5,15}[+-]",
    ),
    Finder(
        "[gpu-7:1234] *** Process received signal ***",
        rf"(?m)^\[({HOST}):\d+(?::\d+:\d+| :\d+)?\] ",
        r"(?m)^\[[\w.-]+:\d",
    ),
    Finder("[ann@gpu-7 src]$ ls", rf"\w@({HOST}){_AFTER_PROMPT}", "@"),
    Finder("ssh ann@gpu-7", rf"{_REMOTE}{USER}@({HOST})", "@"),
    Finder(
        "ping -c 1 gpu-7",
        rf"""\b(?:ssh|ping|nslookup|telnet)(?: -\w(?: \d+)?)* {_NOT_A_WORD}({HOST})(?![\w@.-])""",
        "ssh ",
        "ping ",
        "nslookup ",
        "telnet ",
    ),
    Finder(
        "Could not resolve host gpu-7",
        rf"""{_SAYS_HOST} ?['"]?{_NOT_A_WORD}(?=[A-Za-z])({HOST})""",
        "host",
        "node[ /]",
        "machine ",
    ),
    Finder(
        "Connecting to gpu-7",
        rf"""{_SAYS_PEER} ['"]?{_NOT_A_WORD}({HOST})""",
        "connect",
        "last login",
        "assigned ",
    ),
    Finder(
        "srun: error: gpu-7: task 0: Killed",
        rf"{_SLURM_SAYS}({HOST})(?=(?:-?\[[\d,-]+\])?(?:: tasks? | are ready|\s*$))",
        "srun: ",
        "sbatch: ",
        "salloc: ",
    ),
    Finder("*** JOB 1 ON gpu-7 CANCELLED", rf"\b(?:JOB|STEP) [\d._]{{1,30}} ON ({HOST})", r"job \d", r"step \d"),
    Finder("slurmstepd-gpu-7: error", rf"\bslurmstepd-({HOST}):", "slurmstepd-"),
    Finder("Linux gpu-7 5.15.0-1", rf"\bLinux ({HOST}) \d+\.\d+\.\d+", r"linux \S+ \d"),
    Finder("# Rank 0 Group 0 Pid 12 on gpu-7 device 0", rf"\b[Pp]id +\d+ on +({HOST}) device", r"pid +\d+ on "),
    Finder("gpu-7 slots=8", rf"(?m)^({HOST}) slots=\d", " slots="),
    Finder(
        "at vllm.team.svc.cluster.local",
        rf"({_DOMAIN}(?:internal|local|lan|corp|intranet|svc|localdomain))(?![\w(]|\.\w)",
        r"\.(?:internal|local|lan|corp|intranet|svc)",
    ),
    Finder(
        "at gpu.corp.acme.com",
        rf"({_DOMAIN}(?:corp|internal|intra|example)(?:\.[\w-]{{1,63}})?\.(?:com|net|org|io|cn))\b",
        r"\.(?:corp|internal|intra|example)\.",
    ),
    Finder(
        "at api.acme.com:443",
        rf"({_DOMAIN}{_TOP_LEVEL}):\d{{2,5}}\b",
        rf"\.{_TOP_LEVEL}:",
    ),
    Finder(
        "PING gpu-7 (10.0.0.7)",
        rf"(?<![\w./-]){_NOT_A_WORD}([A-Za-z][\w.-]{{2,62}}) \((?:10|172|192)(?:\.\d{{1,3}}){{3}}\)",
        r"\((?:10|172|192)\.",
    ),
    Finder("on ip-10-0-0-7", r"(?<![A-Za-z0-9])(ip-\d{1,3}-\d{1,3}-\d{1,3}-\d{1,3})(?!\d)", r"ip-\d"),
]
_HOSTS_FILE = Finder(
    "10.0.0.7 gpu-7",
    r"(?m)^(?:10|172|192)(?:\.\d{1,3}){3}((?:[ \t]+[A-Za-z][\w.-]{1,252}){1,4})\s*$",
    r"\.\d+\.\d+[ \t]+[a-z]",
)
# What these print on the next line.
_ANSWERS = {
    "user": r"[$#%>] whoami\s{1,4}([\w.\\-]{1,64})(?!\S)",
    "host": r"[$#%>] hostname(?: -[fs])?\s{1,4}([\w.-]{1,253})(?!\S)",
}
# The header of a table, as ps, top, squeue, sinfo and kubectl print one.
_COLUMNS = {
    **dict.fromkeys(("USER", "UID", "User", "OWNER"), "user"),
    **dict.fromkeys(("NODE", "NODELIST", "NODELIST(REASON)", "NodeList", "HOST", "HOSTNAME", "HOSTNAMES"), "host"),
}
_HEADER = Finder(
    "JOBID PARTITION USER NODELIST",
    r"(?m)^[ \t]*(?:[A-Z%][A-Za-z%+/()_-]{0,30}[ \t]+){2,30}[A-Z%][A-Za-z%+/()_-]{0,30}\s*$",
    "user ",
    "uid ",
    "owner ",
    "node(?:list| )",
    r"host\w{0,5} ",
)


def names_by_form(reading: Reading) -> Iterator[Span]:
    """Yield the user and host names that show by their place in a path, a URL or a tool's output.

    >>> [(span.kind, span.value) for span in names_by_form(Reading("ann@gpu-7:~$ ls"))]
    [('user', 'ann'), ('host', 'gpu-7')]
    """
    text = reading.text
    for kind, finders in (("user", USERS), ("host", HOSTS)):
        for finder in finders:
            for match in finder.matches(reading):
                if is_personal(match[1]) and not (kind == "user" and _is_a_models_folder(match)):
                    yield span_of(match, kind)
    for match in _HOSTS_FILE.matches(reading):
        for name in compiled(r"\S+").finditer(text, *match.span(1)):
            yield from names_in(text, Value(*name.span()), "host", may_be_a_word=len(match[1].split()) == 1)
    if " whoami" in text or " hostname" in text:
        for kind, answer in _ANSWERS.items():
            for match in compiled(answer).finditer(text):
                yield from names_in(text, Value(*match.span(1)), kind)
    for header in _HEADER.matches(reading):
        yield from _in_columns(text, header[0].split(), header.end())


def _is_a_models_folder(match: re.Match[str]) -> bool:
    """/scratch/Qwen3-32B is no one's home, but /home/gemma is."""
    return match[0].startswith("/") and names_a_model(match[1]) and bool(compiled(r"-.*\d").search(match[1]))


def _in_columns(text: str, titles: list[str], at: int) -> Iterator[Span]:
    columns = {titles.index(title): kind for title, kind in _COLUMNS.items() if title in titles}
    while columns and (row := compiled(r"\n[^\n\0]{1,2000}").match(text, at)):
        # kubectl writes "3 (2m ago)" in one cell.
        cells = list(compiled(r"\S+(?: \(\w+ ago\))?").finditer(text, *row.span()))
        if len(cells) <= max(columns) or not any(map(str.isdecimal, row[0])):
            return
        for column, kind in columns.items():
            start, end = cells[column].span()
            if text[end - 1] == "+":  # ps marks a name that it cut short
                end -= 1
            yield from names_in(text, Value(start, end), kind)
        at = row.end()
