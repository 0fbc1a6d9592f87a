import ast
import re

import pytest
from packaging.version import Version
from support import NEWEST, released

import diagtools
from diagtools.analysis.settings.refused_flags import refused_flags
from diagtools.upstream.release_files import Sources


def remarks(release, flags):
    command = f"{release.partition('==')[0]} serve m {flags}"
    return list(refused_flags(diagtools.check_launch(command, release=release, given={"gpu": "H100"}).report))


@pytest.mark.parametrize(
    ("release", "flags", "text"),
    [
        ("sglang==0.5.9", "--mem-fraction-statc 0.8", "Did you mean `--mem-fraction-static`?"),
        ("sglang==0.5.9", "--tp_size 2", "SGLang has no `--tp_size`. Did you mean `--tp-size`?"),
        ("sglang==0.5.9", "-tp 2", "SGLang has no `-tp`. Did you mean `--tp`?"),
        ("sglang==0.5.9", "--max-model-len 9", "a flag of vLLM. Did you mean `--context-length`?"),
        ("sglang==0.5.9", "--mem-fraction-static=0.8 --page-size 1 --port high", "`--port` takes a number"),
        ("sglang==0.5.9", "--enable-ep-moe", "SGLang 0.5.9 has no `--enable-ep-moe`"),
        ("sglang==1.0.1", "--show-time-cost", "the last release with it is 0.5.23."),
        ("vllm==0.26.0", "--tp-size 2", "a flag of SGLang. Did you mean `--tensor-parallel-size`?"),
        ("vllm==0.26.0", "-enforce-eager", "Did you mean `--enforce-eager`?"),
        ("vllm==0.17.0", "--disable-log-requests", "vLLM 0.17.0 has no `--disable-log-requests`"),
        ("vllm==0.11.0", "--nnodes 2", "vLLM 0.11.0 has no `--nnodes`; it comes in 0.11.1."),
    ],
)
def test_a_flag_that_the_release_refuses_is_a_problem(release, flags, text):
    (remark,) = remarks(release, flags)
    assert remark.is_problem and text in remark.text


@pytest.mark.parametrize(
    ("release", "flags"),
    [
        ("sglang==0.5.9", "--tp 2 --dp-size 2 --ep 2 --expert-parallel-size 2 --mem-frac 0.8 --nccl-init-addr h:1"),
        ("sglang==0.5.19", "--cuda-graph-bs 1 2 4"),  # its field is gone, and the flag is kept
        ("sglang==0.5.19", "--model-type diffusion --num-gpus 2"),
        ("vllm==0.16.0", "--disable-log-requests"),
        ("vllm==0.26.0", "--tensor_parallel_size 2 -dpr 1 -O3 -cc.mode=3 --no-enable-prefix-caching"),
        ("vllm==0.9.2", "--port 80"),  # that table lacks the server's flags
        ("vllm==0.17.0rc1.dev5", "--disable-log-requests"),
    ],
)
def test_a_flag_that_the_release_may_take_passes(release, flags):
    assert remarks(release, flags) == []


def test_a_release_after_the_tables_may_have_any_flag():
    (remark,) = remarks("vllm==99.0.0", "--enforce-eagerly")
    assert not remark.is_problem and "Did you mean `--enforce-eager`?" in remark.text


def test_a_renamed_flag_is_reported_once():
    check = diagtools.check_launch("vllm serve m --attention-backend X", release="vllm==0.11.0", given={"gpu": "H100"})
    assert [remark.id for remark in check.remarks if remark.is_problem] == ["setting-without-effect"]


PARSERS = re.compile(r"sglang/srt/(?:server_args|arg_groups/fields/\w+)\.py|vllm/.*/(?:arg_utils|cli_args)\.py")


def flags_in(source):
    """Return the flags that a file spells out. Those in a dict are there only to be refused with a message."""
    nodes = list(ast.walk(ast.parse(source)))
    lists = [node.args for node in nodes if isinstance(node, ast.Call)]
    lists += [node.elts for node in nodes if isinstance(node, ast.List | ast.Tuple)]
    lists += [[node.value] for node in nodes if isinstance(node, ast.keyword)]
    texts = {str(item.value) for items in lists for item in items if isinstance(item, ast.Constant)}
    return {text for text in texts if re.fullmatch(r"--[a-z][a-z0-9-]*[a-z0-9]", text)}


@pytest.mark.newest_release
@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_no_flag_of_the_newest_release_is_refused(engine):
    released(engine, NEWEST[engine])
    with Sources(budget=10**7) as sources:
        release = sources.release(engine, Version(NEWEST[engine]))
        flags = set().union(*(flags_in(release.read(path)) for path in release.files() if PARSERS.fullmatch(path)))
    assert len(flags) > 10, "the parser has moved"
    told = remarks(f"{engine}=={NEWEST[engine]}", " ".join(f"{flag} 1" for flag in sorted(flags)))
    assert [remark.text for remark in told if not remark.id.endswith("-value")] == [], "add them to flag_aliases.py"


@pytest.mark.parametrize(
    ("release", "flags", "status", "told"),
    [
        ("vllm==0.26.0", "--max 5", "problem", "`--max` is the start of"),
        ("vllm==0.26.0", "--attention-backend FLASHINFR", "problem", "Did you mean `FLASHINFER`?"),
        ("vllm==0.26.0", "--moe-backend fastest", "problem", "has no `fastest` for `--moe-backend`"),
        ("vllm==0.26.0", "--kv-cache-dtype int3", "problem", "has no `int3`"),
        ("sglang==0.5.9", "--attention-backend FLASHINFER", "problem", "Did you mean `flashinfer`?"),
        ("vllm==0.26.0", "--quantization ours", "incomplete", "A plug-in or a newer build may have it"),
        ("vllm==0.26.0", "--frobnicate", "incomplete", "is not a flag that we know"),
        ("vllm==0.26.0", "--attention-backend flashinfer --moe-backend Flashinfer-Cutlass", "no-problem-found", ""),
        ("sglang==0.5.9", "--mem-fraction 0.8 --attention-backend fa3", "no-problem-found", ""),
    ],
)
def test_no_all_clear_for_a_flag_or_a_name_that_the_parser_may_refuse(release, flags, status, told):
    command = f"{release.partition('=')[0]} serve m {flags}"
    check = diagtools.check_launch(command, release=release, given={"gpu": "H100"})
    assert check.status == status and told in " ".join(remark.text for remark in check.remarks)
