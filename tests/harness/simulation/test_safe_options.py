"""What of a report's options reaches the engine's parser."""

import argparse
import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.adapters import safe_options


class EitherWay(argparse.Action):
    def __call__(self, parser, values, _, name):
        setattr(values, self.dest, name.startswith("--enable"))


def parsed(options, strict=True, models=None, sandboxed=False):
    """Return the parsed values that differ from their defaults, and the flags that were ignored."""
    parser = argparse.ArgumentParser()
    parser.error = sys.exit
    parser.add_argument("--tensor-parallel-size", "-tp", type=int, default=1)
    parser.add_argument("--enable-prefix-caching", action=argparse.BooleanOptionalAction)
    parser.add_argument("--enable-graphs", "--disable-graphs", action=EitherWay, nargs=0)
    parser.add_argument("--trust-remote-code", action="store_true")
    parser.add_argument("--cuda-graph-bs", type=int, nargs="+")
    parser.add_argument("--load-format", choices=["auto", "pt"])
    parser.add_argument("--tool-call-parser", choices=["glm45"])
    for flag in ("--worker-cls", "--download-dir", "--kv-cache-dtype", "--chat-template", "--something-new"):
        parser.add_argument(flag)
    for flag in ("--compilation-config", "--hf-overrides", "--speculative-config", "--kv-transfer-config"):
        parser.add_argument(flag, type=json.loads)
    told = {}
    job = {"options": options, "typed": list(options), "strict": strict, "models": models or {}}
    job |= {"engine": "vllm", "is_sandboxed": sandboxed, "no_tokenizer": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ledger, "tell", lambda **entry: told.update(entry))
        values = vars(parser.parse_args(safe_options.arguments_for(parser, job, [])))
    return {name: value for name, value in values.items() if value != parser.get_default(name)}, told["ignored"]


def test_numbers_switches_lists_and_names_are_passed_on():
    options = {"tensor_parallel_size": "8", "enable_prefix_caching": "false", "cuda_graph_bs": "[1, 2]"}
    options |= {"kv_cache_dtype": "fp8_e4m3", "compilation_config.pass_config.fuse_allreduce_rms": "true"}
    assert parsed(options) == (
        {
            "tensor_parallel_size": 8,
            "enable_prefix_caching": False,
            "cuda_graph_bs": [1, 2],
            "kv_cache_dtype": "fp8_e4m3",
            "compilation_config": {"pass_config": {"fuse_allreduce_rms": True}},
        },
        [],
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("worker_cls", "Worker"),
        ("worker_c", "Worker"),  # argparse takes the start of a flag
        ("trust_remote_code", "true"),
        ("trust", "true"),
        ("download_dir", "7"),
        ("load_format", "pt"),
        ("chat_template", "template"),
        ("something_new", "word"),
        ("kv_cache_dtype", "package.module"),
        ("kv_cache_dtype", "../file"),
        ("compilation_config.backend", "module"),
        ("compilation_config", '{"backend": "module"}'),
        ("compilation_config", '{"level": 3, "cache_dir": "x"}'),
        ("hf_overrides", '{"auto_map": {"AutoConfig": "a"}}'),
        ("hf_overrides.architectures", '["module:Class"]'),
        ("speculative_config.model", "org/draft"),
    ],
)
def test_what_may_name_code_or_a_path_is_ignored(name, value):
    values, (ignored,) = parsed({name: value})
    assert values == {} and ignored.replace("-", "_") == f"__{name}"


@given(st.sampled_from(["kv_cache_dtype", "something_new", "hf_overrides.model_type"]), st.text("ab./:~ 1", max_size=6))
def test_no_text_with_a_separator_gets_through(name, value):
    values, _ = parsed({name: f"a{value}"})
    assert not set("./:~") & set("".join(str(found).replace("': ", "") for found in values.values()))


def test_a_draft_model_is_replaced_by_our_copy():
    values, _ = parsed({"speculative_config.model": "/theirs"}, models={"speculative_config.model": "org/copy"})
    assert values == {"speculative_config": {"model": "org/copy"}}


def test_an_unknown_flag_is_refused_only_where_the_user_typed_it_for_this_release():
    with pytest.raises(SystemExit, match="unrecognized arguments: --tensor-paralel"):
        parsed({"tensor_paralel": "2"})
    assert parsed({"tensor_paralel": "2"}, strict=False) == ({}, ["--tensor-paralel"])


def test_a_choice_that_the_release_lacks_is_refused_unless_the_reporter_got_past_it():
    with pytest.raises(SystemExit, match="invalid choice"):
        parsed({"tool_call_parser": "glm47"})
    assert parsed({"tool_call_parser": "glm47"}, strict=False) == ({}, ["--tool-call-parser"])


@pytest.mark.parametrize(
    ("name", "value", "passed"),
    [
        ("trust_remote_code", "true", True),
        ("load_format", "pt", "pt"),
        ("chat_template", "{{ messages[0].content }}", "{{ messages[0].content }}"),
        ("something_new", "word", "word"),
        ("worker_cls", "vllm.v1.worker.gpu_worker.Worker", "vllm.v1.worker.gpu_worker.Worker"),
        ("kv_transfer_config", '{"kv_connector": "NixlConnector"}', {"kv_connector": "NixlConnector"}),
    ],
)
def test_the_sandbox_lets_through_what_was_dropped_from_caution(name, value, passed):
    assert parsed({name: value})[0] == {}
    assert parsed({name: value}, sandboxed=True) == ({name: passed}, [])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("worker_cls", "os.system"),
        ("chat_template", "/their/template"),
        ("chat_template", "examples/tool.jinja"),
        ("chat_template", "true"),  # as `--chat-template <placeholder>` is read
        ("something_new", "http://their.example/x"),
        ("hf_overrides", '{"auto_map": {"AutoConfig": "a"}}'),
    ],
)
def test_the_reporters_files_hosts_and_code_stay_out_of_the_sandbox_too(name, value):
    assert parsed({name: value}, sandboxed=True)[0] == {}


@pytest.mark.parametrize("is_on", [True, False])
def test_a_switch_is_not_turned_round_by_a_longer_name_for_its_opposite(is_on):
    assert parsed({"enable_graphs": json.dumps(is_on)}) == ({"enable_graphs": is_on}, [])
