"""The ways in which a report gives a value away. KEY, HOST and NAME stand for made-up values."""

import json
import re
import urllib.parse

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diagtools.facts.redact import Redactor

# None of these looks random, so only the context can give it away.
VALUES = {"KEY": "wombat-42", "HOST": "tanager-07", "NAME": "marguerite"}
PREFIX = "(APIServer pid=1) ERROR 01-01 00:00:0{} [a.py:1] "
SECRET_FORMS = [
    "Command '['vllm', 'serve', '--api-key', 'KEY', '--port', '1']' returned non-zero exit status 1.",
    '["--api-key","KEY"]',
    "args:\n  - --api-key\n  - KEY\n  - --port",
    'args:\n  - "--api-key"\n  - "KEY"',
    "    Args:\n      --api-key\n      KEY\n      --port",
    "vllm serve m --api-key \\\n  KEY \\\n  --port 1",
    "vllm serve m --api-key \\\r\n  KEY",
    f"{PREFIX.format(1)}  '--api-key',\n{PREFIX.format(2)}  'KEY',",
    "> --api-key\n> KEY",
    "$ echo $SGLANG_API_KEY\nKEY\n$ ls",
    '$ echo "${HF_TOKEN}"\nKEY',
    "$ printenv HF_TOKEN\nKEY",
    "A=1^@HF_TOKEN=KEY^@OMP_NUM_THREADS=8^@",
    "RUN echo 'root:KEY' | chpasswd",
    'ConvertTo-SecureString "KEY" -AsPlainText -Force',
    "pip install git+https://root:KEY@github.com/org/fork.git@v0.2.6",
    '{"name": "VLLM_API_KEY", "value": "KEY"}',
    '{\n  "name": "VLLM_API_KEY",\n  "value": "KEY"\n}',
    "- name: HF_TOKEN\n  value: KEY",
    '<add key="ApiKey" value="KEY"/>',
    "<password>KEY</password>",
    'parser.add_argument("--api-key", type=str, default="KEY")',
    "VLLM_API_KEY:      KEY",
    "${VLLM_API_KEY:-KEY}",
    'API_KEY="${OTHER:-KEY}"',
    "HF_TOKEN ?= KEY",
    'api_key: str = "KEY"',
    "api_key: str | None = 'KEY'",
    'apiKey := "KEY"',
    'os.getenv("HF_TOKEN", "KEY")',
    'api_key = os.getenv("K", "KEY")',
    'api_key = os.environ.get("K") or "KEY"',
    'os.environ["HF_TOKEN"] = "KEY"',
    "api_key=SecretStr('KEY')",
    "$env:HF_TOKEN = 'KEY'",
    "password: |\n  KEY\nport: 1",
    "api_keys:\n- KEY\nport: 1",
    "| `HF_TOKEN` | KEY |",
    "**API key:** KEY",
    "Secret Access Key [None]: KEY",
    "The password for the registry is KEY.",
    "Incorrect API key provided: KEY.",
    "密码是KEY",
    "machine github.com password KEY",
    "AccountName=a;AccountKey=KEY;EndpointSuffix=b",
    '{"auths": {"ghcr.io": {"auth": "KEY"}}}',
    "REDIS_PASS=KEY",
    "PGPASSWORD=KEY psql",
    "-Dspring.datasource.password=KEY",
    "https://hooks.slack.com/services/T0/B0/KEY",
    "https://discord.com/api/webhooks/1234/KEY",
    "GET /v1?api_key=KEY&model=m HTTP/1.1",
    "dsn=root:KEY@tcp(localhost:3306)/db",
    "helm --set auth.adminPassword=KEY,image.tag=v1",
    "redis://:KEY@localhost:6379",
    "Authorization: Basic KEY",
    "headers={'Authorization': 'Bearer KEY'}",
    "Cookie: a=1; session=KEY",
    "mysql -h localhost -pKEY",
    "redis-cli -a KEY ping",
    "echo KEY | docker login ghcr.io --password-stdin",
    'requests.get(url, auth=("root", "KEY"))',
    "OTEL_EXPORTER_OTLP_HEADERS=x-honeycomb-team=KEY,x-set=a",
    "smbclient -L localhost -U root%KEY",
    "ldapsearch -x -D cn=admin -w KEY",
    "unzip -P KEY weights.zip",
    "kubectl create secret generic hf --from-literal=a=KEY",
    "vault login KEY",
    "kind: Secret\ndata:\n  anything: KEY",
    r'{"log": "starting\nHF_TOKEN=KEY\tdone\n"}',
    "Authorization%3A%20Bearer%20KEY",
    "{&quot;api_key&quot;: &quot;KEY&quot;}",
    r"HF\_TOKEN=KEY",
    "\x1b[36mapi_key\x1b[0m=\x1b[35mKEY\x1b[0m",
]
PERSONAL_FORMS = [
    "srun: error: HOST: task 0: Killed",
    "*** JOB 1 ON HOST CANCELLED AT",
    "   UserId=NAME(1001) Priority=1",
    "   NodeList=HOST",
    "Node:         HOST",
    "Linux HOST 5.15.0-1 #1 SMP",
    "ssh NAME@HOST",
    "uid=1001(NAME)",
    "cannot open it: -rw------- 1 NAME NAME 4096 Mar  4 10:00 config.json",
    "so I ran ps: NAME  4121 98.0  2.1 9000 800 ?  Sl  10:02  1:02 python",
    "NAME  4121     1 99 10:02 pts/0  01:02:03 python",
    "  4121 NAME  20   0  90.1g  12.0g  1.1g R  99.7  2.4  10:02.11 python",
    "[0] NVIDIA H100 | 41'C,  98 % | 7012 / 81559 MB | NAME(7012M)",
    "$ whoami\nNAME",
    "JOBID  USER  ST  NODELIST(REASON)\n  17  NAME  R  HOST\n",
    "HTTPConnectionPool(host='HOST', port=80)",
    '{"username": "NAME"}',
    "MASTER_ADDR=HOST tee vllm_HOST.log",
    "/home/NAME/x /data/NAME/m",
    r'{"log": "done\nNAME@HOST:~$ ls"}',
]
ALIAS = {"KEY": "<secret-1>", "HOST": "<host-1>", "NAME": "<user-1>"}


def filled(form, values):
    return re.sub(r"(?<![A-Z_])(?:KEY|HOST|NAME)(?![A-Z])|(?<=_)HOST|(?<=\\n)NAME", lambda m: values[m[0]], form)


@pytest.mark.parametrize("form", SECRET_FORMS + PERSONAL_FORMS)
def test_the_value_goes_and_all_else_stays(form):
    clean = Redactor().text(filled(form, VALUES))
    # A webhook's whole path is its key.
    assert clean == re.sub("T0/B0/|1234/", "", filled(form, ALIAS))
    assert Redactor().text(clean) == clean


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("PASSWORD=ab&cd@ef;gh,ij vllm", "PASSWORD=<secret-1> vllm"),
        ("password: correct horse battery # old", "password: <secret-1> # old"),
        (r'{"password": "a\"b c", "port": 1}', '{"password": "<secret-1>", "port": 1}'),
        ("PASSWORD='it'\\''s me' vllm", "PASSWORD='<secret-1>' vllm"),
        ("redis://root:p@ss/w#rd&x@localhost:1/0", "redis://root:<secret-1>@localhost:1/0"),
        ("redis://root:p%40ss%20word@localhost:1", "redis://root:<secret-1>@localhost:1"),
        ("--api-key k3y-one Qwen/Model --port 1", "--api-key <secret-1> Qwen/Model --port 1"),
        ("HF_ENDPOINT=https://files.corp-net.example/x", "HF_ENDPOINT=https://<host-1>/x"),
        ("prefill_addr_10.0.0.7:21001 worker_10.0.0.7.log", "prefill_addr_<address-1>:21001 worker_<address-1>.log"),
        (r'"up\n10.0.0.7\thf_QwErTyUiOpAsDfGhJk\n"', r'"up\n<address-1>\t<secret-1>\n"'),
        ("key=x" + "key=" * 500 + " up", "key=<secret-1> up"),
        (
            "mc alias set store http://localhost:9000 ann wombat-42",
            "mc alias set store http://localhost:9000 <secret-1> <secret-2>",
        ),
        ("cd /mnt/c/Users/Ann Lee/models and/or go", "cd /mnt/c/Users/<user-1>/models and/or go"),
        (r"cd D:\Garden Works\models\Qwen3-8B now", r"cd D:\<folder-1>\models\Qwen3-8B now"),
        (
            "/data/garden/a.json and /mnt/garden/lib/libcuda.so.1",
            "/data/<folder-1>/a.json and /mnt/<folder-1>/lib/libcuda.so.1",
        ),
        ("open '/srv/tax returns/ann_lee.pdf' failed", "open '/srv/<folder-1>/<file-1>.pdf' failed"),
        (
            "/opt/garden/lib/python3.12/site-packages/zorb/x.py",
            "/opt/<folder-1>/lib/python3.12/site-packages/zorb/x.py",
        ),
        ("request 7: prompt: 'It\\'s Ann, call me', params: n=1", "request 7: prompt: '<text-1>', params: n=1"),
        (r'{"log": "{\"content\": \"call Ann\", \"n\": 1}"}', r'{"log": "{\"content\": \"<text-1>\", \"n\": 1}"}'),
        (
            "GenerateReqInput(text=['one two', 'three four'], n=1)",
            "GenerateReqInput(text=['<text-1>', '<text-2>'], n=1)",
        ),
        ("[a.py:1] Prompt: tell Ann the plan\nnext", "[a.py:1] Prompt: <text-1>\nnext"),
        ("prompt_token_ids: [9707, 11, 847, 829], n=1", "prompt_token_ids: [<text-1>], n=1"),
        ("call +44 20 7946 0958 or (415) 555-0132.", "call <id-1> or <id-2>."),
        ("210987654321.dkr.ecr.us-east-1.amazonaws.com", "<id-1>.dkr.ecr.us-east-1.amazonaws.com"),
        ("GPU PDI   : 0x1a2b3c4d5e6f7a8b", "GPU PDI   : <id-1>"),
        ("Serial Number   : 1650923004417, so 1650923004417", "Serial Number   : <id-1>, so <id-1>"),
        ("user:ann@corp.example", "user:<email-1>"),
        ("/home/CORP/ann/x", "/home/<user-1>/<user-2>/x"),
        ("pasted kQ8vN2xR7mT4pL9wZ3bY6cJ1 here", "pasted <secret-1> here"),
        ("/home/worker/lib/site-packages/vllm/worker/a.py", "/home/<user-1>/lib/site-packages/vllm/worker/a.py"),
    ],
)
def test_a_value_is_replaced_whole(text, clean):
    assert Redactor().text(text) == clean


@pytest.mark.parametrize("line_break", ["\n", "\\n", "\r\n", " ", "\n" + PREFIX.format(1)])
@pytest.mark.parametrize("last_line", ["-----END RSA PRIVATE KEY-----", ""])
def test_every_line_of_a_private_key_goes(line_break, last_line):
    body = ["MIIEvQIBADANBgkq" * 4, "secondlineofbody" * 4, *(["tail+Z=="] if last_line else [])]
    text = line_break.join(["-----BEGIN RSA PRIVATE KEY-----", *body, last_line])
    clean = Redactor().text(text)
    assert clean == line_break.join(["-----BEGIN RSA PRIVATE KEY-----", *["<secret-1>"] * len(body), last_line])


@pytest.mark.parametrize(
    "text",
    [
        "#cached_token: 0, #new-token: 131072, token usage: 0.25",
        "Time per output token: 12.5ms",
        "if token == eos: pass",
        "POST /v1/chat/completions at 12.5 tokens/s, 1.68s/it, fp16/bf16/fp8, see /usr/local/cuda-12.8/compat and /dev/shm/nccl-Ab12Cd",
        "out = self.run(prompt=prompt, text=text, n=1)",
        "2026-03-04 10:00:00 +0100 torch 2.8.0+1234567 on 0000:3b:00.0",
        "TensorRT 10.8.0.43",
        "HF_ENDPOINT=https://hf-mirror.com",
        "https://arxiv.org/abs/1 https://docs.sglang.io https://download.pytorch.org/whl",
        "docker run -e HF_TOKEN vllm/vllm-openai:v0.9.1",
        "client = OpenAI(api_key=args.api_key, base_url=url)",
        'token = os.environ["HF_TOKEN"]',
        "pip install git+https://github.com/org/fork@main",
        "echo $HF_TOKEN\nvllm serve m",
        "def serve(api_key: str, port: int):",
        "usage: vllm serve [--api-key API_KEY] [--host HOST]",
        "HF_TOKEN_PATH=/run/secrets PWD=/workspace HF_HUB_DISABLE_IMPLICIT_TOKEN=1",
        "TokenLogprob(token='something', logprob=-0.1)",
        "KeyError: key 'model.layers.0.self_attn.q_proj.weight' is missing",
        "undefined symbol: _ZN3c104cuda29c10_cuda_check_implementationEiPKcS2_ib",
        "fmhaSm100Kernel_QkvE4m3OBfloat16H128PagedKvCausalP32VarSeqQ128Kv128",
        "AttributeError: 'Qwen3_5MoeForCausalLM' object, rid='ApOjadqZLPOA6tkPi7ax0QU'",
        'docker run --env "HF_TOKEN=" --env "A=1" lmsysorg/sglang:v0.4',
        "if api_key:\n    start(\n    port=8000,",
        "commit 2afa3f7e9c1d4b5a8e6f0a1b2c3d4e5f6a7b8c9d",
        "User: what is a node? Invalid API key: please check it",
    ],
)
def test_what_only_resembles_a_secret_stays(text):
    assert Redactor().text(text) == text


@given(
    st.text("abcXYZ019!@#%^&*()+=;,./?~ -", max_size=20).map(lambda middle: f"Zq{middle}7k"),
    st.sampled_from(['api_key="{}"', "--hf-token '{}'", "['--api-key', '{}']", "password: '{}'"]),
    st.lists(st.sampled_from([json.dumps, repr]), max_size=2),
)
def test_no_quoting_or_escaping_leaves_a_part(secret, form, wrappers):
    text = form.format(secret)
    for wrap in wrappers:
        text = wrap(f"launch\n{text}\nfailed")
    clean = Redactor().text(text)
    assert "Zq" not in clean and "7k" not in clean


def test_a_secret_is_known_again_without_its_context_and_when_encoded():
    secret = "pa ss/w0rd"
    assert (
        Redactor().text(f"/x/{urllib.parse.quote(secret)} password='{secret}'") == "/x/<secret-1> password='<secret-1>'"
    )
