"""Secrets and personal details in their context, and the place of a report in which each stands. All are made up.

What must not be shared is between ⟦ and ⟧.
"""

import re

from support import dump

ENGINE_FRAME = (
    '  File "/opt/venv/lib/python3.12/site-packages/vllm/v1/engine/core.py", line 90, in run\n    self.step()\n'
)
PREFIX = "(APIServer pid=1) ERROR 01-01 00:00:00 [core.py:1] "


def report_with(place, form):
    """Return a whole report that has the form in that place."""
    text = re.sub("[⟦⟧]", "", form)
    at = dict.fromkeys(("dump", "variable", "flag", "frame", "below"), "") | {"error": "ValueError: no", place: text}
    launch = at.get("launch", f"{at['variable']} vllm serve {at.get('model', 'Qwen/Qwen3-8B')} -tp 2 {at['flag']}")
    traceback = f"Traceback (most recent call last):\n{ENGINE_FRAME}{at['frame']}\n{at['error']}\n{at['below']}"
    traceback = "\n".join(line for line in traceback.splitlines() if line)
    return f"{dump(variables=at['dump'])}```\n{launch.strip()}\n```\n\n```\n{traceback}\n```\n"


def private_in(form):
    return re.findall("⟦(.*?)⟧", form)


FORMS = [
    ("below", "mc alias set store http://localhost:9000 ⟦okonkwo⟧ ⟦plum-harbour-81⟧"),
    ("variable", "OTEL_EXPORTER_OTLP_HEADERS=x-honeycomb-team=⟦plumharbour81⟧"),
    ("below", "⟦vbrandt⟧   41213 98.0  2.1 900000 80000 ?  Sl  10:02  1:02 python -m vllm"),
    ("error", "PermissionError: cannot write: -rw-r--r-- 1 ⟦vbrandt⟧ ⟦genomics⟧ 4096 Mar  4 10:00 config.json"),
    ("model", "'/mnt/c/Users/⟦Ingrid⟧ ⟦Halvorsen⟧/models/Qwen3-8B'"),
    ("flag", "--download-dir /data/⟦garden⟧/hub"),
    ("error", "ValueError: bad request: prompt='Please call ⟦Ingrid⟧ on ⟦555-0132⟧ about the ⟦refund⟧'"),
    (
        "launch",
        "docker run --gpus all ⟦210987654321⟧.dkr.ecr.us-east-1.amazonaws.com/⟦larkspur⟧/vllm:v0.11.0 --model Qwen/Qwen3-8B",
    ),
    ("error", "RuntimeError: GPU 3 (serial ⟦1650923004417⟧) has fallen off the bus"),
    (
        "error",
        "botocore.exceptions.ClientError: User: arn:aws:sts::⟦210987654321⟧:assumed-role/⟦ml-prod⟧/⟦vbrandt⟧ is not authorized",
    ),
    (
        "error",
        "FileNotFoundError: [Errno 2] No such file or directory: 's3://⟦larkspur-weights⟧/⟦oncology⟧/config.json'",
    ),
    ("error", "OSError: 403 for https://⟦larkspur⟧.blob.core.windows.net/⟦tuned⟧/a.bin?sv=2024&sig=⟦Zm9vYmFy⟧%3D"),
    ("error", "RuntimeError: Unable to find address for: ⟦hgx-r12-u07⟧"),
    ("error", "ValueError: no account ⟦NO93 8601 1117⟧ 947"),
    ("dump", "NCCL_SOCKET_IFNAME=enp49s0f0,⟦wg-fjordbank⟧"),
    ("error", "KeyError: '⟦pkowalczyk⟧'"),
    ("error", "KeyError: '⟦tenant-larkspur-eu⟧'"),
    ("error", "RuntimeError: licence for ⟦Larkspur⟧ ⟦Health⟧ GmbH has expired"),
    ("error", "ValueError: could not parse '⟦Ingrid⟧ ⟦Halvorsen⟧, ⟦14 Birch⟧ Lane, ⟦Leeds⟧' as JSON"),
    ("error", "ldap.LDAPError: no entry CN=⟦Ingrid⟧ ⟦Halvorsen⟧,OU=Research,DC=⟦larkspur⟧,DC=com"),
    ("error", "RuntimeError: kinit failed for ⟦vbrandt⟧@⟦LARKSPUR⟧"),
    (
        "error",
        "google.api_core.exceptions.PermissionDeniedError: 403 on projects/⟦larkspur-ml-4417⟧/locations/us-central1",
    ),
    ("error", "RuntimeError: subscription ⟦3f2b8c1e-77aa-4c1d⟧-9e0b-5d6f7a8b9c0d has no quota"),
    ("error", "AssertionError: 用户 ⟦王小明⟧ 的请求失败"),
    (
        "frame",
        '  File "/srv/app/⟦halvorsen⟧_eval.py", line 3, in run_⟦larkspur⟧\n    client = connect("db", "⟦vbrandt⟧", "⟦plum81⟧")',
    ),
    ("frame", '  File "/srv/app/main.py", line 3, in <module>\n    llm.generate(["⟦the merger closes⟧ on friday"])'),
    ("frame", '  File "/srv/app/main.py", line 3, in <module>\n    run()  # ask ⟦ingrid⟧, desk ⟦4417⟧'),
    ("error", "OSError: no file C:\\Users\\⟦Ingrid⟧ ⟦Halvorsen⟧\\OneDrive - ⟦Garden⟧ ⟦Works⟧\\config.json"),
    ("flag", "--served-model-name ⟦larkspur⟧-⟦legal⟧-qwen3-8b"),
    ("flag", "--lora-modules ⟦halvorsen⟧=/adapters/⟦divorce⟧"),
    ("flag", """--override-generation-config '{"system": "You work for ⟦the tax office⟧"}'"""),
    ("flag", """--kv-transfer-config '{"kv_connector": "LMCacheConnectorV1", "extra": {"cred2": "⟦plumharbour⟧"}}'"""),
    ("flag", "--otlp-traces-endpoint grpc://⟦collector.larkspur⟧.io:4317"),
    ("flag", "--ssl-keyfile /etc/ssl/⟦larkspur⟧.key"),
    ("variable", "DB_DSN='host=⟦pgmain⟧ user=⟦vbrandt⟧ pw=⟦sunrise⟧'"),
    ("variable", "ONCALL=⟦+4915112345678⟧"),
    ("variable", "WANDB_ENTITY=⟦larkspur⟧"),
    ("variable", "DOOR_PIN=⟦482193⟧"),
    ("dump", "LD_LIBRARY_PATH=/nfs/⟦chemistry⟧/⟦vb⟧/lib:/usr/local/cuda/lib64"),
    ("dump", "NCCL_TOPO_FILE=/opt/⟦larkspur⟧/topo-⟦kestrel⟧.xml"),
    ("dump", "VLLM_RAY_BUNDLE_NOTE=owned by ⟦ingrid⟧ in ⟦finance⟧"),
    ("model", "/models/⟦larkspur⟧-Llama-3.1-8B-⟦patients⟧-FP8"),
    ("below", "$ ssh -J ⟦bastion-fra⟧ ⟦kestrel3⟧"),
    ("below", "Could ⟦Ingrid⟧ or @⟦vbrandt⟧ look? My badge is ⟦E4821377⟧."),
    ("error", "RuntimeError: job 88123 submitted by ⟦tmarchetti⟧ under ⟦neurolab⟧ exceeded its limit"),
    ("error", "PermissionError: ⟦tmarchetti⟧ is not in the sudoers file"),
    ("error", "ValueError: Invalid header value b'Token ⟦c0ffee-mug-2291⟧\\n'"),
    (
        "error",
        "openai.BadRequestError: Error code: 400 - {'error': {'message': 'bad', 'param': None}, 'user': '⟦cust_88213⟧'}",
    ),
    (
        "error",
        "jinja2.exceptions.TemplateError: roles must alternate: [{'role': 'user', 'content': [{'type': 'text', 'text': 'is ⟦this mole⟧ cancer'}]}]",
    ),
    (
        "error",
        "pydantic_core.ValidationError: 1 validation error for ChatCompletionRequest\nmessages.0\n  Input should be a dict [type=dict_type, input_value='my salary is ⟦84,000⟧ and...t ⟦Northwind⟧', input_type=str]",
    ),
    (
        "error",
        "json.decoder.JSONDecodeError: Expecting value in: the patient ⟦Rosa⟧ ⟦Delgado⟧ born ⟦1984-03-12⟧ has ⟦diabetes⟧",
    ),
    ("error", "ValueError: refusing card ⟦4111111111111111⟧ exp 04/29"),
    ("error", "ValueError: IBAN ⟦DE89 3704 0044⟧ 0532 0130 00 is not allowed"),
    ("error", "ValueError: PII found: SSN ⟦078-05-1120⟧"),
    ("error", "RuntimeError: cannot notify ⟦13812345678⟧ (owner)"),
    ("error", "RuntimeError: page ⟦020 7946 0958⟧ if this happens"),
    ("error", "OSError: mount.nfs: ⟦filer02⟧:/vol/⟦radiology⟧ failed"),
    ("error", "OSError: [WinError 53] \\\\⟦nas-berlin⟧\\⟦legal⟧\\models"),
    ("error", "RuntimeError: wandb: run ⟦tmarchetti⟧/⟦moonraker⟧/⟦3k2j4h1x⟧ not found"),
    (
        "error",
        "subprocess.CalledProcessError: Command '['rclone', 'config', 'create', 'r', 's3', 'x', '⟦Tulip!Garden9⟧']' returned non-zero exit status 1.",
    ),
    (
        "error",
        "subprocess.CalledProcessError: Command 'cqlsh db 9042 -u app -p ⟦tulipgarden⟧' returned non-zero exit status 1.",
    ),
    ("error", 'psycopg2.OperationalError: FATAL: role "⟦tmarchetti⟧" does not exist'),
    ("error", "RuntimeError: instance ⟦i-0a1b2c3d4e5f67890⟧ in ⟦vpc-0f9e8d7c⟧ was terminated"),
    ("error", "RuntimeError: license ⟦7QX2M-K9P4D-W3HT8⟧-ZB6RC rejected"),
    ("error", "RuntimeError: git clone git@⟦git.northwind.dev⟧:⟦tmarchetti⟧/⟦moonraker⟧.git failed"),
    ("error", "RuntimeError: see https://docs.google.com/document/d/⟦1AbCdEfGhIjKlMnOpQ⟧/edit and ticket ⟦MOON-4471⟧"),
    ("error", "ValueError: Failed to load image file ⟦passport_rosa_delgado⟧.jpg"),
    ("error", "RuntimeError: mail ⟦tmarchetti⟧ [at] ⟦northwind⟧ [dot] com"),
    ("error", "OSError: ~⟦tmarchetti⟧/models is unreadable"),
    ("below", "Thanks, ⟦Tomas⟧ ⟦Marchetti⟧ (⟦Northwind⟧ Traders)"),
    ("below", "│ 0 41213 C ⟦tmarchetti⟧  7012MiB 98 │"),
    ("below", "machine api.wandb.ai login user password ⟦tulipgarden⟧"),
    ("frame", '  File "/home/x/vllm/⟦moonraker⟧_test.py", line 3, in go\n    Client(url, ⟦4471992⟧, "⟦open sesame⟧")'),
    ("flag", "--chat-template '{% if bos %}You are ⟦Northwind⟧ support'"),
    ("flag", "--allowed-origins '[\"https://⟦portal.northwind⟧.dev\"]' --root-path /⟦moonraker⟧"),
    ("flag", "--admin-code ⟦88213377⟧"),
    ("variable", "HF_HUB_USER_AGENT_ORIGIN=⟦team-search⟧ RAY_JOB_OWNER_TAG=⟦tm⟧x"),
    (
        "launch",
        "srun -A ⟦neurolab⟧ -w ⟦dgx17⟧ python -m sglang.launch_server --model-path ⟦tmarchetti⟧/ckpts/⟦moonraker⟧/final --tp 2",
    ),
    ("dump", "CUDA_CACHE_PATH=/Volumes/⟦Tomas⟧ ⟦backup⟧ disk/cache"),
    ("error", "RuntimeError: Worker on ⟦atlas-gpu-04⟧ died"),
    ("error", "RuntimeError: request by ⟦Mark⟧ ⟦Green⟧ was refused"),
    ("error", "redis.exceptions.AuthenticationError: AUTH ⟦Summer2024!⟧ failed"),
    ("error", "ValueError: wrong passphrase '⟦correct horse⟧ battery staple'"),
    (
        "error",
        "ValueError: Prompt too long (9000 tokens): ⟦Our third quarter revenue⟧ fell and the board will close the plant",
    ),
    ("error", "vllm.exceptions.VLLMValidationError: cannot tokenize '⟦the test results came back positive⟧ last week'"),
    ("error", "AssertionError: unexpected output: ['⟦The plan is to sell the company⟧ in May']"),
    (
        "error",
        'ValueError: bad request body b\'{"messages":[{"role":"user","content":"⟦fire the whole team⟧"}],"user":"⟦u_77120⟧"}\'',
    ),
    ("error", "RuntimeError: chassis Service Tag ⟦7HK2LQ3⟧ reports a fault"),
    ("error", "RuntimeError: AWS account ⟦4821-7733-9012⟧ is over its limit"),
    ("error", "OSError: gs://⟦prod-training-data⟧/⟦exports⟧/x: 403 ⟦svc-infer⟧@⟦orchid-4412⟧.iam.gserviceaccount.com"),
    ("error", "OSError: abfss://⟦finance⟧@⟦orchidlake⟧.dfs.core.windows.net/x not found"),
    ("error", "ConnectionError: mongodb+srv://⟦app7⟧:⟦p%40ssw0rd⟧@⟦cluster0.ab1cd⟧.mongodb.net failed"),
    ("error", "RuntimeError: OTP ⟦482193⟧ expired"),
    ("error", "ValueError: LoRA adapter '⟦orchid_bank_v2⟧' not found"),
    ("error", "ValueError: The model `⟦orchid-underwriting⟧` does not exist."),
    ("error", "RuntimeError: sh: cd: /home/⟦p.kowalczyk@ad.orchid⟧.com/⟦thesis⟧: denied"),
    ("error", "FileNotFoundError: [Errno 2] No such file or directory: '⟦clients⟧/⟦orchid⟧/⟦Q3 forecast⟧.xlsx'"),
    ("error", "RuntimeError: Заявка от ⟦Иван⟧ ⟦Петров⟧"),
    ("error", "RuntimeError: S-1-5-21-⟦3623811015⟧-3361044348-30300820-1013 denied"),
    ("below", "Linux ⟦orion⟧ 5.15.0-91-generic #101-Ubuntu SMP"),
    ("below", "  1234 ⟦pkowal⟧    20   0   90.1g  12.0g   1.1g R  99.7   2.4  10:02.11 python"),
    ("below", "(base) ⟦pkowal⟧ ➜ ⟦orchid-api⟧ git:(⟦feature/ORC-221⟧) ✗ nvidia-smi"),
    ("below", "X-Orchid-Signature: ⟦9f86d081884c7d65⟧"),
    (
        "frame",
        '  File "/content/drive/MyDrive/⟦Paula⟧ ⟦thesis⟧/run.py", line 3, in <module>\n    out = ask(f"Is {x} ⟦pregnant⟧?", key=⟦ORCHIDKEY⟧)',
    ),
    (
        "frame",
        '  File "/app/client.py", line 3, in <module>\n    OpenAI(base_url=U, **{"k": "⟦letmein⟧"}).chat("⟦Admin@123⟧")',
    ),
    ("flag", "--served-model-name ⟦customer-support-bot⟧"),
    ("flag", "--tokenizer ⟦orchid_tok⟧ --revision ⟦pkowal/exp-3⟧"),
    ("flag", "--middleware ⟦orchid⟧.auth.Check --ray-address ⟦head7⟧:6379"),
    (
        "launch",
        "docker run --name ⟦paula-test⟧ -v /home/⟦pkowal⟧:/x -e X=⟦Summer2024⟧ ⟦harbor.orchid.io⟧/⟦ranking-team⟧/vllm-openai:v0.11.0-⟦pkowal⟧ --model Qwen/Qwen3-8B",
    ),
    ("dump", "NCCL_IB_HCA=mlx5_0\nNCCL_COMM_ID=⟦orion⟧:4000\nVLLM_CONFIG_ROOT=D:\\⟦Kunden⟧\\⟦orchid⟧"),
    ("dump", "GPU 2: NVIDIA B200, S/N ⟦1650923004417⟧, rack ⟦kestrel⟧"),
]
