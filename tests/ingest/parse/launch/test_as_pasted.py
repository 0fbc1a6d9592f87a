"""Launches as people paste them. `triage` and `check` must read each alike, and drop nothing in silence."""

import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import confidences, dump, printed, triage

import diagtools
from diagtools.ingest.parse.launch.command_words import COMMAND
from diagtools.ingest.parse.launch.starts import starts_in_script
from diagtools.tasks.replay.replayed_launch import launch_of

HOST = {"release": "vllm==0.26.0", "given": {"gpu": "8 x H100"}}
WANTED = {"model": "org/m", "tensor_parallel_size": "4", "max_model_len": "4096"}
SERVE, REST = "vllm serve org/m", "-tp 4 --max-model-len 4096"
IMAGE = "vllm/vllm-openai:v0.26.0"


def launch(text):
    return diagtools.diagnose(text, redact=False).report.launches[0]


def values(found):
    return {name: fact.value for name, fact in found.settings.items()}


WHOLE = [
    # What only a shell or the reader knows
    f"{SERVE} --host $(hostname -I | awk '{{print $1}}') {REST}",
    f'{SERVE} --host "$(ip a | grep -o "10\\.[0-9.]*"; true)" {REST}',
    f"{SERVE} --host `hostname -i` {REST}",
    f"{SERVE} --host <worker ip> --port=<port> {REST}",
    f"{SERVE} --chat-template <path>/t.jinja \\\n  {REST}",
    f"{SERVE} --host {{host}} --port {{{{ .Values.port }}}} {REST}",
    f"{SERVE} --port ${{PORT:-8000}} {REST}",
    # Prompts
    *(f"{prompt}{SERVE} {REST}" for prompt in ("❯ ", "➜  vllm git:(main) ✗ ", "bash-5.1# ", "[ann@box w]$ ", "+ ")),  # noqa: RUF001
    *(f"{prompt}{SERVE} {REST}" for prompt in ("(a) (b) root@box:/w# ", "ann@mac ~ % ", "PS C:\\w> ", "└─$ ", "!")),
    # Line ends
    f"{SERVE} \\ \n  {REST}",
    f"{SERVE} \\\\\n  {REST}",
    f"{SERVE}\\\n{REST}",
    f"{SERVE} \\\n\n  {REST} \\",
    f"{SERVE} \\  # it's large\n  {REST}",
    f"{SERVE} \\\n  # -tp 8 \\\n  `# ours` \\\n  {REST}",
    f"{SERVE} `\n  {REST}",
    f"{SERVE} \\   -tp 4 \\   --max-model-len 4096",  # three lines in a box for one
    f"{SERVE} \\\r\n  {REST}\r\n",
    f"{SERVE}\n-tp 4\n--max-model-len\n4096",
    f"{SERVE} -tp 4 \u2014max-model-len 4096",
    # Arguments
    f"vllm serve --trust-remote-code org/m {REST}",
    f"{SERVE} --served-model-name a b --tensor-parallel-s 4 --max-model-l 4096",
    f"{SERVE} -tp 4 > log 2>&1 --max-model-len 4096 < /dev/null &",
    f'{SERVE} --hf-overrides {{"a": [1, 2], "b": {{"c": 3}}}} {REST}',
    # Scripts
    f'ARGS=(\n  -tp 4  # all\n)\nARGS+=(--max-model-len 4096)\n{SERVE} "${{ARGS[@]}}"',
    f"N=2\n{SERVE} -tp $((N * 2)) --max-model-len $((1024*4))",
    'start() {\n  vllm serve "$1" -tp $TP --max-model-len 4096\n}\nTP=4\nstart org/m',
    f'CMD="{SERVE} -tp 4"\nCMD+=" --max-model-len 4096"\necho "$CMD"\neval $CMD',
    f'TP=2\n[ -n "$TP" ] && TP=4\n{SERVE} -tp $TP --max-model-len 4096',
    f"cd /w && (nohup {SERVE} {REST} &) ; sleep 9",
    f'ssh box "source env.sh; {SERVE} --host $IP {REST}"',
    f"cat > run.sh <<'EOF'\n{SERVE} {REST}\nEOF",
    f"python -m vllm.entrypoints.cli.main serve org/m {REST}",
    f"python -m dynamo.vllm --model org/m {REST}",
    # Containers
    f"docker run --gpus all\n  -p 80:80\n  {IMAGE}\n  --model org/m {REST}",
    f'docker run -v "$(pwd)":/w -e KEY=<your key> {IMAGE} org/m {REST}',
    f"docker exec -it ours bash -lc '{SERVE} {REST}'",
    f"services:\n  a:\n    image: {IMAGE}\n    command: >\n      --model org/m\n      {REST}\n",
    f"services:\n  a:\n    image: mine\n    entrypoint: [sh, -c]\n    command:\n    - {SERVE} --host $$IP {REST}\n",
    f"kind: Pod\nspec:\n  containers:\n  - image: {IMAGE}\n    args: [org/m, -tp, 4, --max-model-len=4096]\n",
    "kind: DynamoGraphDeployment\nspec:\n  services:\n    Worker:\n      extraPodSpec:\n        mainContainer:\n"
    f"          command: [/bin/sh, -c]\n          args:\n          - python3 -m dynamo.vllm --model org/m {REST}\n",
]


@pytest.mark.parametrize("text", WHOLE)
def test_triage_and_check_read_the_whole_launch(text):
    for found in (launch(f"It fails:\n```\n{text}\n```\n"), diagtools.check_launch(text, **HOST).report.launches[0]):
        assert WANTED.items() <= values(found).items() and found.unread == ()


@pytest.mark.parametrize(
    "text",
    [
        f"`{SERVE} \\\n  {REST}`",
        f"```{SERVE} \\\n  {REST}```",
        f"`{SERVE} -tp 1` works, but `{SERVE} {REST}` fails.",
        f"\u542f\u52a8\u547d\u4ee4\uff1a{SERVE} {REST}",
        f"# {SERVE} {REST}",
        f"{SERVE} {REST} \\\n  > server.log 2>&1",
        f'cmd = f"{SERVE} --port {{port}} {REST}"',
        'tp = 4\nsubprocess.run([\n  "vllm", "serve", "org/m",\n  "-tp", str(tp), "--max-model-len", "4096",\n])',
        'CMD ["vllm", "serve", "org/m", "-tp", "4", "--max-model-len", "4096"]',
        f"Our pod:\n        image: {IMAGE}\n        args:\n        - org/m\n        - -tp=4\n        - --max-model-len=4096\nIt dies.",
        f"vLLM 0.25.1 worked fine for us.\n```\ndocker run {IMAGE} org/m {REST}\n```",
        f"The previous release had no problem with this:\n```\ndocker run {IMAGE} org/m {REST}\n```",
        f"This fails:\n```\n{SERVE} {REST}\n```\nThis worked on v0.25.1:\n```\n{SERVE} -tp 1\n```\nValueError: x",
        f"{SERVE} {REST}\n\n--enforce-eager does not help.\n\n\n\n",
        f"~~~bash\n{SERVE} {REST} --trust-remote-code\n~~~\nWith this it works:\n~~~\n--enforce-eager\n~~~",
        f"{SERVE} -tp 4 --max-mod\nel-len 4096 --max-num-seqs 8",  # as a terminal wraps it
        f"{SERVE} -tp\n4 --max-model-len 4096",
        f"\u547d\u4ee4\u662f{SERVE} {REST}\uff0c\u7136\u540e\u62a5\u9519",
        f"| Command | {SERVE} {REST} | crashes |",
        f"I start it with {SERVE} {REST}, and then it dies.",
        f"SGLang (fine):\n```\nsglang serve --model-path org/m --tp 1\n```\nvLLM is slower:\n```\n{SERVE} {REST}\n```",
    ],
)
def test_a_launch_inside_a_report(text):
    found = values(launch(text))
    assert WANTED.items() <= found.items() and "enforce_eager" not in found


@pytest.mark.parametrize(
    "text",
    [
        f'[Service]\nExecStart=/opt/v/bin/{SERVE}\nEnvironment="NCCL_P2P_DISABLE=1" "NCCL_DEBUG=INFO"',
        f'[program:v]\ncommand=/opt/v/bin/{SERVE}\nenvironment=NCCL_DEBUG="INFO",NCCL_P2P_DISABLE=1',
        f"%env NCCL_P2P_DISABLE=1\n!{SERVE} --port 1",
        f"srun --export=ALL,NCCL_DEBUG=INFO,NCCL_P2P_DISABLE=1 {SERVE}",
        f"export NCCL_P2P_DISABLE=1 NCCL_IB_DISABLE=1\nenv -u NCCL_IB_DISABLE {SERVE}",
        'os.environ.update({"NCCL_P2P_DISABLE": "1"})\nLLM("org/m")',
        'os.environ.setdefault("NCCL_P2P_DISABLE", "1")\nLLM("org/m")',
    ],
)
def test_variables_wherever_they_are_set(text):
    found = values(launch(f"```\n{text}\n```"))
    assert (found["model"], found["NCCL_P2P_DISABLE"], found.get("NCCL_IB_DISABLE")) == ("org/m", "1", None)


def test_no_choice_is_announced_where_the_launch_may_set_anything():
    assert "will choose" in str(diagtools.check_launch(SERVE, **HOST))
    assert "will choose" not in str(diagtools.check_launch(f"{SERVE} $EXTRA", **HOST))


def test_a_number_that_a_terminal_may_have_cut_is_unknown():
    found = launch(f"{SERVE} --max-model-len 131\n072 --max-num-seqs 8")
    assert (values(found)["max_model_len"], values(found)["max_num_seqs"]) == (None, "8") and found.unread


PARTLY = [
    (f"{SERVE} $EXTRA {REST}", "`$EXTRA`"),
    (f"{SERVE} --enforce-eager $MORE {REST}", "`$MORE`"),
    (f'{SERVE} {REST} "$@"', "`$@`"),
    (f"{SERVE} {REST} ...", "what is left out after `--max-model-len`"),
    (f"{SERVE} {REST} <other flags>", "`<other flags>`"),
    (f"{SERVE} --port 80 (or 81) {REST}", "the words after `--port`"),
    (f"{SERVE} \\\n  --chat-template 'a.jinja \\\n  {REST}", "the value of `--chat-template`"),
    (f"{SERVE} -cc '{{mode: 3' {REST}", "the value of `-cc`"),
    (f"{SERVE} {REST} --config ours.yaml", "the file of `--config`"),
    (f'A="-tp 4"\nif [ -f big ]; then A="$A --enforce-eager"; fi\n{SERVE} $A --max-model-len 4096', "`$A`"),
    (f"{SERVE} {REST}; --enforce-eager", "the flags from `--enforce-eager` on"),
]


@pytest.mark.parametrize(("text", "part"), PARTLY)
def test_a_part_that_is_not_understood_is_named_and_costs_only_itself(text, part):
    found = launch(text)
    assert found.unread == (part,) and WANTED.items() <= values(found).items()
    assert any(part in warning for warning in triage(text)["warnings"])
    check = diagtools.check_launch(text, **HOST)
    assert (
        check.status == "incomplete" and "No problem found" not in str(check) and part in str(check.to_dict()["notes"])
    )


@pytest.mark.parametrize(
    "text",
    [
        'LLM("org/m", **options)',
        'LLM(\n  model="org/m",\n  ...\n)',
        'LLM(model=""org/m")',
        f'cmd = ["vllm", "serve", "org/m"]\ncmd += ["-tp", "4"]\nrun(cmd, env={{}})',  # noqa: F541
        f"- args:\n      - serve\n  command: [vllm\n     image: {IMAGE}",
    ],
)
def test_python_and_yaml_that_are_not_whole_say_so(text):
    assert launch(text).unread and not diagtools.diagnose(text).report.shows_launch


def test_no_default_is_assumed_for_a_launch_that_was_read_in_part():
    def attention(more):
        text = f"{dump('0.26.0', gpu='NVIDIA H100')}vllm serve Qwen/Qwen3-8B {more}"
        return triage(text)["decisions"][1]["outcome"]

    assert (attention(""), attention("$EXTRA")) == ("FLASH_ATTN", "unknown")


def test_the_log_fills_in_what_a_replay_lacks_of_the_command():
    log = "INFO 02-27 20:31:36 [utils.py:223] non-default args: {'model': 'org/m', 'enforce_eager': True}"
    assert launch_of(diagtools.diagnose(f"{SERVE} $EXTRA\n{log}").report).options == {"enforce_eager": "true"}


def test_an_unknown_value_in_json_costs_only_its_member():
    found = values(launch(f"""{SERVE} --speculative-config '{{"model": "'$DRAFT'", "num_speculative_tokens": 3}}'"""))
    assert (found["speculative_config.model"], found["speculative_config.num_speculative_tokens"]) == (None, "3")


def test_a_part_that_is_not_understood_quotes_no_value():
    found = launch(f"{SERVE} --hf-token first second --ssl-keyfile 'third")
    assert found.unread == ("the words after `--hf-token`", "the value of `--ssl-keyfile`")


@pytest.mark.parametrize(
    "text",
    [
        f"docker run --gpus all --shm-size 64m {IMAGE} org/m -tp 8",
        f"services:\n  a:\n    image: {IMAGE}\n    shm_size: 64m\n    command: org/m -tp 8\n",
        f"docker run -it --shm-size=64m --entrypoint bash {IMAGE}\nroot@box:/# {SERVE} -tp 8",
    ],
)
def test_a_container_in_a_report_predicts_what_check_does(text):
    assert confidences(text)["nccl-shm-too-small"] == "at-risk"
    assert triage(text)["system"]["packages"] == {"vllm": "0.26.0"}


def test_a_tag_that_is_said_to_work_is_not_the_failing_version():
    assert "0.26.0" not in printed(f"With 0.26.0 it worked.\n```\ndocker run {IMAGE} org/m -tp 4\n```")


def test_an_engines_hint_and_a_search_for_its_process_are_no_launch():
    text = 'Example: sglang serve --model-path <model> [options]\npkill -f "vllm serve org/m"\necho vllm serve org/m'
    assert diagtools.diagnose(text).report.launches == ()


PIECES = [
    "a",
    "7",
    " ",
    "'b c'",
    '"d $A"',
    "$A",
    "${B}",
    '"${L[@]}"',
    "${L[1]}",
    "$E",
    '""',
    "\\'",
    "=",
    ",",
    '"\\"\\n"',
    "$((N*3))",
]


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is the reference")
@given(st.lists(st.sampled_from(PIECES), max_size=8))
def test_words_are_those_that_bash_makes(pieces):
    script = f"A='x  y'; B=z; E=; N=2; L=(p 'q r')\nvllm serve m {''.join(pieces).replace('$Aa', '$A a').replace('$A7', '$A 7').replace('$Ea', 'a').replace('$E7', '7')} end"
    ran = subprocess.run(
        ["bash", "-c", f"vllm() {{ shift; printf '%s\\0' \"$@\"; }}\n{script}"], capture_output=True, text=True
    )
    (start,) = starts_in_script(script, COMMAND)
    assert [word.text for word in start.arguments] == ran.stdout.split("\0")[:-1]


@given(st.lists(st.sampled_from([*"'\"()<>{}[]|&;$`\\#\n ", "<<", "$(", "if ", "x", "--a"]), max_size=10))
def test_no_damage_raises_or_invents_a_value(pieces):
    for found in diagtools.diagnose(f"{SERVE} --host {''.join(pieces)} \\\n -tp 4").report.launches:
        assert values(found).get("tensor_parallel_size") in ("4", None)
