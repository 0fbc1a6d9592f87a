"""What of a report's options reaches the engine's parser."""

import argparse
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diagtools.harness.simulation import ledger, safe_options
from diagtools.harness.simulation.endings import RefusedArgumentsError


def parsed(options, strict=True, models=None):
    """Return the parsed values that differ from their defaults, and the flags that were ignored."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--tensor-parallel-size", "-tp", type=int, default=1)
    parser.add_argument("--enable-prefix-caching", action=argparse.BooleanOptionalAction)
    parser.add_argument("--trust-remote-code", action="store_true")
    parser.add_argument("--cuda-graph-bs", type=int, nargs="+")
    parser.add_argument("--load-format", choices=["auto", "pt"])
    parser.add_argument("--tool-call-parser", choices=["glm45"])
    for flag in ("--worker-cls", "--download-dir", "--kv-cache-dtype", "--chat-template", "--something-new"):
        parser.add_argument(flag)
    for flag in ("--compilation-config", "--hf-overrides", "--speculative-config"):
        parser.add_argument(flag, type=json.loads)
    told = {}
    job = {"options": options, "typed": list(options), "strict": strict, "model": "m", "models": models or {}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ledger, "tell", lambda **entry: told.update(entry))
        patch.setattr(argparse.ArgumentParser, "error", argparse.ArgumentParser.error)  # parse() replaces it
        values = vars(safe_options.parse(parser, job, []))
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
    with pytest.raises(RefusedArgumentsError, match="unrecognized arguments: --tensor-paralel"):
        parsed({"tensor_paralel": "2"})
    assert parsed({"tensor_paralel": "2"}, strict=False) == ({}, ["--tensor-paralel"])


def test_a_choice_that_the_release_lacks_is_refused_unless_the_reporter_got_past_it():
    with pytest.raises(RefusedArgumentsError, match="invalid choice"):
        parsed({"tool_call_parser": "glm47"})
    assert parsed({"tool_call_parser": "glm47"}, strict=False) == ({}, ["--tool-call-parser"])
