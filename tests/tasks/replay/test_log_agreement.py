import json

import pytest

import diagtools
from diagtools.analysis.matching.catalogue import all_signatures
from diagtools.facts.start_up import WORDS
from diagtools.tasks.replay.replay import LogAgreement, LogDifference
from diagtools.tasks.replay.run.log_agreement import comparable_values, compare_logs

VLLM = "(Worker_TP0 pid=12) INFO 01-22 09:14:05 [worker.py:93] "
COLOURED = "\x1b[1;36m(Worker_TP1 pid=7)\x1b[0;0m \x1b[32mINFO\x1b[0m \x1b[90m01-02 13:00:00\x1b[0m [worker.py:93] "
SGLANG = "[2026-01-02 03:04:05 TP0 EP0] "
LOADED = "Load weight end. elapsed=6.22 s, type=Qwen3ForCausalLM, avail mem=5.16 GB, mem usage={} GB."


def log(prefix, *lines):
    return "".join(f"{prefix}{line}\n" for line in lines)


def report(text):
    return diagtools.diagnose(text).report


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("Using Flash Attention backend on V1 engine.", {"attention": "Flash Attention"}),
        ("Using FLASH_ATTN backend.", {"attention": "FLASH_ATTN"}),
        ("Using FLASHINFER attention backend out of potential backends: ['FLASHINFER'].", {"attention": "FLASHINFER"}),
        ("Using Marlin backend.", {}),
        ("Using FLASH_ATTN MLA prefill backend.", {}),
        ("Using TRITON Fp8 MoE backend out of potential backends: ['TRITON'].", {"moe": "TRITON"}),
        ("Using 'MARLIN' Mxfp4 MoE backend.", {"moe": "MARLIN"}),
        (
            "Using ['CUSTOM', 'PYNCCL'] all-reduce backends (in dispatch order) for group 'tp:0' out of",
            {"all_reduce": "CUSTOM, PYNCCL"},
        ),
        ("Using ['PYNCCL'] all-reduce backends (in dispatch order) for group 'ep:0' out of", {}),
        ("Using DeepEP Low-Latency all2all manager.", {"all_to_all": "DeepEP Low-Latency"}),
        ("Setting attention block size to 544 tokens to ensure that", {"block_size": "544"}),
        ("GPU KV cache size: 12,345,678 tokens, Maximum concurrency for 4,096 tokens", {"kv_cache_size": "12345678"}),
        ("Available KV cache memory: -1.25 GiB", {"kv_cache_memory": "-1.25"}),
        (LOADED.format(16.48), {"architecture": "Qwen3ForCausalLM", "weights": "16.48"}),
        (
            "KV Cache is allocated. dtype: torch.float8_e4m3fn, #tokens: 1886993, KV size: 12.15 GB",
            {"kv_cache_dtype": "float8_e4m3fn", "kv_cache_memory": "12.15", "kv_cache_size": "1886993"},
        ),
        (
            "max_total_num_tokens=9, chunked_prefill_size=-1, max_running_requests=48, context_len=4096, a=1 GB",
            {"kv_cache_size": "9", "chunked_prefill_size": "-1", "running_requests": "48", "context_length": "4096"},
        ),
        ("server_args=ServerArgs(swa_page_size=8, page_size=64, attention_backend=None)", {"page_size": "64"}),
        ("server_args={'page_size': 1, 'attention_backend': 'fa3'}", {"page_size": "1", "attention": "fa3"}),
    ],
)
def test_each_wording_is_read_and_outlives_redaction_and_storage(line, values):
    stored = json.dumps(diagtools.diagnose(log(SGLANG, line)).to_dict())
    assert {name: fact.value for name, fact in diagtools.load(json.loads(stored)).report.start_up.items()} == values


def test_names_must_be_equal_and_sizes_close_and_the_order_is_that_of_their_log():
    took, cache = "Model loading took {} GiB memory and 3.2 seconds", "GPU KV cache size: {} tokens"
    block = "Setting attention block size to {} tokens"
    theirs = log(VLLM, cache.format("100,000"), "Using FLASHINFER backend.", took.format(20.0), block.format(544))
    ours = log(COLOURED, took.format(20.9), block.format(528), cache.format("106,000"))
    assert compare_logs(report(theirs), ours) == LogAgreement(
        1,
        (
            LogDifference("the KV cache's size", "100000 tokens", "106000 tokens"),
            LogDifference("the attention backend", "FLASHINFER", None),
            LogDifference("the block size", "544", "528"),
        ),
        (LogDifference("the weights' memory", "20.0 GiB", "20.9 GiB"),),
    )


def test_their_line_may_be_of_any_pipeline_stage():
    ours = log(SGLANG, LOADED.format(17.5), LOADED.format(15.6))
    found = compare_logs(report(log(SGLANG, LOADED.format(15.6))), ours)
    assert (found.same, found.different, found.agreeing[1].ours) == (2, (), "15.6 GiB")


def test_a_value_that_the_replay_is_handed_is_not_compared():
    settled = log(SGLANG, "server_args=ServerArgs(model_path='org/m', page_size=64, attention_backend='fa3')")
    command = "python -m sglang.launch_server --model-path org/m --attention-backend fa3 --page-size 1\n"
    assert comparable_values(report(command + settled)) == {"page_size": "64"}
    assert compare_logs(report(settled), settled) is None


def test_of_several_starts_the_last_is_read_and_of_its_models_the_first():
    start = "server_args=ServerArgs(model_path='org/m')"
    text = log(SGLANG, start, LOADED.format(60.0), start, LOADED.format(30.0), LOADED.format(1.5))
    assert report(text).start_up["weights"].value == "30.0"


def test_a_large_log_keeps_its_start_up_lines():
    filler = ("a quiet line of the job's own output, " * 10 + "\n") * 15_000
    text = filler + log(SGLANG, "Using KV cache dtype: torch.bfloat16") + filler + "ValueError: no room\n"
    assert report(text).start_up["kv_cache_dtype"].value == "bfloat16"


def test_no_word_is_also_a_rules():
    """The reader of a large log gives a word one role, and would then keep only the last of the rule's lines."""
    assert not set(WORDS) & {word for signature in all_signatures() for word in signature.words}
