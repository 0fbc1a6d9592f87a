"""What a report's facts keep, through the outputs that people share."""

import dataclasses
import html
import json
import re

import pytest
from leaky_forms import FORMS, private_in, report_with
from support import SHARED, needs_shared

import diagtools
from diagtools.facts.fact import Fact, Place, Quote
from diagtools.facts.launch import Launch
from diagtools.facts.logged_error import Error
from diagtools.facts.redact import Redactor
from diagtools.facts.redact.kept_facts import ReadByRules
from diagtools.facts.report import Report
from diagtools.facts.signature import Signature
from diagtools.output.export.static_page import render_document
from diagtools.tasks.replay.replayed_launch import launch_of
from diagtools.tasks.replay.same_error import is_same_error
from diagtools.upstream.hub_model import repository_of

MESSAGES = [
    "ImportError: /usr/lib/x86_64-linux-gnu/libstdc++.so.6: version `GLIBCXX_3.4.32' not found (required by /usr/local/lib/python3.12/dist-packages/flash_attn_2_cuda.cpython-312-x86_64-linux-gnu.so)",
    "ImportError: /lib64/libc.so.6: version `GLIBC_2.38' not found; CXXABI_1.3.15",
    "ImportError: cannot import name 'Zorblax' from 'transformers.models.zorblax' (unknown location)",
    "ModuleNotFoundError: No module named 'frobnicate'",
    "ValueError: Model architectures ['ZorblaxForCausalLM'] are not supported for now.",
    "ValueError: The checkpoint you are trying to load has model type `zorblax_moe` but Transformers does not recognize this architecture.",
    "OSError: unsloth/Zorblax-Chat-bnb-4bit is not a local folder and is not a valid model identifier listed on 'https://huggingface.co/models'",
    "OSError: TheBloke/Wizard-Vicuna does not appear to have a file named config.json. Checkout 'https://huggingface.co/TheBloke/Wizard-Vicuna/tree/main' for available files.",
    "KeyError: 'model.layers.0.zorb_attn.w13_weight_scale_2'",
    "ValueError: Invalid value 'FLASHINFR' for VLLM_ATTENTION_BACKEND.",
    "ValueError: Unknown quantization method: fp9zz. Must be one of ['aqlm', 'hqq']",
    "RuntimeError: CUDA error: CUBLAS_STATUS_NOT_SUPPORTED when calling `cublasLtMatmulAlgoGetHeuristic( ltHandle, computeDesc.descriptor(), Adesc.descriptor())`",
    "RuntimeError: NCCL error: unhandled system error (run with NCCL_DEBUG=INFO for details) ncclSystemError: Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory, ibv_modify_qp mlx5_0:1",
    "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer",
    "RuntimeError: ptxas fatal : Value 'sm_121a' is not defined for option 'gpu-name'; nvcc fatal: Unsupported gpu architecture 'compute_120f'",
    "RuntimeError: collect2: error: ld returned 1 exit status /usr/bin/ld: cannot find -lcudart cc1plus: fatal error: curand_kernel.h: No such file",
    "RuntimeError: upstream proxy returned 502 Bad Gateway (nginx/1.18.0) after handshake; certificate verify failed: self-signed certificate in chain (_ssl.c:1007)",
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.50 GiB. GPU 0 has a total capacity of 79.10 GiB. See documentation for Memory Management  (https://pytorch.org/docs/stable/notes/cuda.html#environment-variables)",
    "RuntimeError: shape '[1234567891, 3]' is invalid for input of size 9876543211",
    "openai.BadRequestError: Error code: 400 - {'object': 'error', 'message': \"This model's maximum context length is 4096 tokens. However, you requested 5000 tokens\", 'type': 'BadRequestError'}",
    "ValueError: Invalid prompt: it must be a string or a list",
    "ValueError: The decoder prompt (length 9000) is longer than the maximum model length of 8192 and/or input/output limits",
    "RuntimeError: NVIDIA GeForce RTX 5090 with CUDA capability sm_120 is not compatible; Tesla T4, Radeon RX 7900 XTX gfx1100, Jetson Orin, Quadro P4000, Gaudi2",
    "RuntimeError: flashinfer-cubin version (0.6.1) does not match flashinfer version (0.6.2+cu130), vllm 0.11.1rc2.dev45+g1a2b3c4d5.d20251020",
    "AssertionError: Expected q.dtype == torch.float8_e4m3fnuz, got torch.bfloat16 at /workspace/csrc/quantization/cutlass_w8a8/scaled_mm_entry.cu:204",
    "httpx.HTTPStatusError: Client error '404 Not Found' for url 'http://localhost:8000/v1/chat/completions' or POST /generate or /start_profile",
    "UnicodeDecodeError: 'gbk' codec can't decode byte 0x80 in position 12: illegal multibyte sequence; it won't work, don't, wasn't, shouldn't, hasn't",
    "ImportError: DLL load failed while importing _C: 找不到指定的模块。",
    "RuntimeError: Triton Error [CUDA]: device kernel image is invalid; PassManager::run failed in TritonGPUAccelerateMatmul at /root/.triton/cache/x",
    "TypeError: Qwen3Model.__init__() got an unexpected keyword argument 'zorb_size'",
    "ValueError: Expected input 'query tensor' to have 3 dimensions",
    "RuntimeError: see https://github.com/vllm-project/vllm/issues/12345 and https://docs.vllm.ai/en/latest/usage/troubleshooting.html",
]


def as_json(diagnosis):
    """It has all that a notebook or a panel stores."""
    return json.dumps(diagnosis.to_dict(), ensure_ascii=False)


def facts_of(place, form):
    return diagtools.diagnose(report_with(place, form)).report


@pytest.mark.parametrize(("place", "form"), FORMS)
def test_a_private_detail_reaches_no_output(place, form):
    text, private = report_with(place, form), private_in(form)
    assert any(word in as_json(diagtools.diagnose(text, redact=False)) for word in private)
    diagnosis = diagtools.diagnose(text)
    shared = as_json(diagnosis) + str(diagnosis) + render_document(".md", diagnosis, [], None, None)
    assert [word for word in private if word in shared] == []
    assert diagtools.diagnose(as_json(diagnosis)).report == diagnosis.report


@pytest.mark.parametrize("suffix", [".md", ".html", ".ipynb"])
def test_many_details_reach_no_written_file(cli, tmp_path, suffix):
    def of(*places):
        return [form for place, form in FORMS if place in places and "\n" not in form]

    flags, lines = of("flag"), of("error")
    text = report_with("error", "ValueError: " + f"; {'and so on ' * 6}; ".join(lines))
    (tmp_path / "report.txt").write_text(text.replace("-tp 2", re.sub("[⟦⟧]", "", " ".join(["-tp 2", *flags]))))
    assert cli("triage", tmp_path / "report.txt", "-o", tmp_path / f"out{suffix}")[0] == 0
    shared = html.unescape(re.sub(r"iVBOR[\w+/=]+", "", (tmp_path / f"out{suffix}").read_text()))
    assert "cannot write" in shared
    assert [word for word in private_in(" ".join([*flags, *lines])) if word in shared] == []


@pytest.mark.parametrize("message", MESSAGES)
def test_an_errors_own_text_stays(message):
    assert facts_of("error", message).errors[0].message == message.partition(": ")[2]


@pytest.mark.parametrize(
    ("flag", "name", "kept"),
    [
        ("--model ingrid/tuned-zorblax", "model", "ingrid/tuned-zorblax"),
        ("--model /data/garden/Qwen3-30B-A3B-larkspur-FP8", "model", "/data/<folder-1>/Qwen3-30B-A3B-<folder-2>-FP8"),
        ("--model /scratch/Qwen3-32B-larkspur", "model", "/scratch/Qwen3-32B-<folder-1>"),
        ("--model /home/gemma/EAGLE-Qwen2-7B", "model", "/home/<user-1>/EAGLE-Qwen2-7B"),
        ("--attention-backend FLASHINFR", "attention_backend", "FLASHINFR"),
        ("--kv-cache-memory-bytes 17179869185", "kv_cache_memory_bytes", "17179869185"),
        ("--revision 13858565416dbdc0b4e7a4a677fadfbd5b9e5bb9", "revision", "13858565416dbdc0b4e7a4a677fadfbd5b9e5bb9"),
        ("--cuda-graph-sizes 1 2 4", "cuda_graph_sizes", "[1, 2, 4]"),
        ("--system-prompt 'a cat'", "system_prompt", "<text-1>"),
    ],
)
def test_what_stays_of_a_setting(flag, name, kept):
    assert facts_of("flag", flag).setting(name).value == kept


def test_a_field_that_redaction_does_not_know_is_covered():
    @dataclasses.dataclass(frozen=True)
    class LaterLaunch(Launch):
        remarks: tuple[str, ...] = ()

    launch = LaterLaunch("vllm serve", remarks=("$(fetch vbrandt plumharbour | head -1) --tp 2",))
    kept = Redactor().data(Report(launches=(launch,))).launches[0].remarks
    assert kept == ("$(fetch <name-1> <name-2> | head -1) --tp 2",)


def test_a_rule_keeps_the_words_and_settings_that_it_reads():
    place, redactor = Place("report", 1), Redactor()
    redactor.read_by_rules = ReadByRules([Signature("ours", ("zorblax",), r"zorblax died")], {"OUR_ENGINE"})
    report = Report(
        quotes=(Quote("ours", "zorblax died for vbrandt", place),),
        launches=(Launch("vllm serve", {"OUR_ENGINE": Fact("zorb-2"), "OUR_OTHER": Fact("zorb-3")}),),
    )
    kept = redactor.data(report)
    assert kept.quotes[0].text == "zorblax died for <name-1>"
    assert [fact.value for fact in kept.settings.values()] == ["zorb-2", "<text-1>"]


def test_a_replay_knows_its_error_behind_the_aliases():
    message = "the adapter larkspur-eu of request 8ff82da7-cf43-4c79-9ed7-ed94fb42e569 has no rank"
    reported = facts_of("error", f"ValueError: {message}").root_error

    def is_same(raised):
        return is_same_error(reported, Error("ValueError", raised, Place("replay", 0)), same_release=False)

    assert reported.message == "the adapter <name-1> of request <id-1> has no rank"
    assert is_same(message) and not is_same(message.replace("has no rank", "is loaded twice"))


def test_the_replay_of_a_check_does_not_show_the_models_folder():
    redactor = Redactor()
    redactor.data(Report(launches=(Launch("vllm serve", {"model": Fact("/data/vbrandt/Qwen3-8B")}, whole=True),)))
    assert redactor.data(["vllm serve vbrandt/Qwen3-8B"]) == ["vllm serve <folder-1>/Qwen3-8B"]


def judged(diagnosis):
    launch = launch_of(diagnosis.report)
    return (
        [(found.id, found.confidence, [one.holds for one in found.conditions]) for found in diagnosis.findings],
        [(decision.id, decision.outcome) for decision in diagnosis.decisions],
        diagnosis.to_dict()["crash_site"],
        (launch.variables, launch.model and repository_of(launch.model), list(launch.options)),
    )


@needs_shared
def test_every_sample_is_judged_and_replayed_the_same_below_private_folders():
    for path in sorted(SHARED.glob("*/*.txt")):
        text = re.sub(
            r"(?<![\w/.:~-])/(?=usr|opt|root|home|data|models)", "/gpfs/larkspur/", path.read_text(errors="replace")
        )
        diagnosis = diagtools.diagnose(text)
        assert judged(diagnosis) == judged(diagtools.diagnose(text, redact=False)), path.name
        assert "larkspur" not in as_json(diagnosis), path.name


def test_a_triage_keeps_a_strange_word_that_a_signature_needs():
    line = "nvcc error : 'zorblax' died due to signal 9 for vbrandt"
    assert facts_of("error", f"RuntimeError: {line}").root_error.message == line.replace("vbrandt", "<name-1>")


def test_a_proxy_is_a_variable_of_the_launch_and_a_private_registry_keeps_the_engines_name():
    image = "123456789012.dkr.ecr.eu-west-1.amazonaws.com/vllm-openai:v0.26.0"
    report = diagtools.diagnose(f"docker run -e https_proxy=http://larkspur:3128 {image} org/m").report
    assert report.setting("https_proxy").value == "<text-1>"
    assert report.setting("image").value == "<folder-1>/vllm-openai:v0.26.0"


def test_a_name_with_its_accents_apart_is_hidden_whole():
    line = "ValueError: no quota for Zoe\u0308 Bu\u0308to\u0302"
    assert facts_of("error", line).root_error.message == "no quota for <name-1>"


def test_a_link_to_an_engines_docs_stays_whole():
    message = "No memory. See https://docs.vllm.ai/en/latest/configuration/conserving_memory/ for more."
    assert facts_of("error", f"ValueError: {message}").root_error.message == message
