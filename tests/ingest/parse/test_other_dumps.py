import pytest
from support import dump, matrix, triage

CHECK_ENV = """Python: 3.11.9 (main, Jan  1 2025, 00:00:00) [GCC 12.2.0]
CUDA available: True
GPU 0,2: NVIDIA Z9
GPU 1: NVIDIA L4
GPU 0,2 Compute Capability: 10.3
GPU 1 Compute Capability: 8.9
CUDA_HOME: /opt/cuda
NVCC: Cuda compilation tools, release 12.8, V12.8.61
CUDA Driver Version: 575.57.08
PyTorch: 2.7.1+cu128
sglang: 0.4.9
flashinfer_python: 0.2.7
vllm: Module Not Found
"""
BORDER = "+" + "-" * 60 + "+"
PIP_LIST = """Package            Version   Editable project location
------------------ --------- -------------------------
acme-internal      1.0
flashinfer_python  0.3.1
torch              2.8.0
vllm               0.11.0    /src/vllm
"""


def smi(driver="575.57.08", indices=(0, 1)):
    rows = [
        f"|   {n}  NVIDIA A100-SXM4-80GB    On  |   00000000:0{n}:00.0 Off |  0 |\n| N/A 30C |\n{BORDER}"
        for n in indices
    ]
    header = f"| NVIDIA-SMI {driver}    Driver Version: {driver}    CUDA Version: 12.9 |"
    return "\n".join(
        [BORDER, header, BORDER, *rows, "", BORDER, "| Processes: |", "|  0  N/A  N/A  7  C  python |", ""]
    )


def test_check_env_gives_its_facts():
    result = triage(CHECK_ENV + "NVIDIA Topology:\n" + matrix(3, "PIX"))
    system = result["system"]
    assert (system["python"], system["driver"], system["nvcc"]) == ("3.11.9", "575.57.08", "12.8.61")
    assert system["packages"] == {"torch": "2.7.1+cu128", "sglang": "0.4.9", "flashinfer-python": "0.2.7"}
    assert [(gpu["name"], gpu["compute_capability"]) for gpu in system["gpus"]] == [
        ("NVIDIA Z9", "10.3"),
        ("NVIDIA L4", "8.9"),
        ("NVIDIA Z9", "10.3"),
    ]
    assert (result["engine"], result["topology"]["gpus"], result["warnings"]) == ("sglang", 3, [])


def test_rocm_has_no_cuda_capability_and_an_imported_vllm_is_not_the_engine():
    result = triage(
        "Python: 3.10.1\nROCM available: True\nGPU 0: AMD Instinct MI250\nGPU 0 Compute Capability: 9.0\n"
        "ROCM Driver Version: 6.1.0\nPyTorch: 2.4.0\nvllm: 0.6.0\nulimit soft: 1024\n"
    )
    assert (result["platform"], result["engine"], result["system"]["driver"]) == ("rocm", "sglang", None)
    assert result["system"]["gpus"][0].get("compute_capability") is None


def test_what_follows_check_env_is_not_swallowed():
    result = triage(CHECK_ENV + CHECK_ENV.replace("0.4.9", "0.5.0") + "RuntimeError: it broke\n")
    assert result["system"]["packages"]["sglang"] == "0.4.9"
    assert "2 environments" in result["warnings"][0] and result["root_error"]["message"] == "it broke"


def test_the_same_labels_in_prose_are_no_dump():
    assert triage("Python: 3.12 would be nice\nvllm: 0.11.0\n")["system"]["python"] is None


def test_the_table_alone_gives_the_driver_and_gpus_but_not_torchs_cuda():
    system = triage(smi())["system"]
    assert (system["driver"], system["driver_cuda"], system["torch_cuda"]) == ("575.57.08", "12.9", None)
    assert [gpu["name"] for gpu in system["gpus"]] == ["NVIDIA A100-SXM4-80GB"] * 2


@pytest.mark.parametrize("table", [smi().rpartition("| N/A 30C")[0], smi(indices=(3,))], ids=["cut", "filtered"])
def test_part_of_a_table_is_no_count_of_gpus(table):
    system = triage(table)["system"]
    assert (system["driver"], system["gpus"]) == ("575.57.08", None)


@pytest.mark.parametrize("text", [smi() * 50 + PIP_LIST + dump(), dump() + PIP_LIST + smi()], ids=["before", "after"])
def test_supplements_fill_only_the_gaps_of_a_dump(text):
    result = triage(text)
    system = result["system"]
    assert (system["driver"], system["gpus"][0]["name"], result["warnings"]) == ("575.57.08", "NVIDIA B200", [])
    assert system["packages"] == {"torch": "2.8.0+cu128", "vllm": "0.11.0", "flashinfer-python": "0.3.1"}


def test_a_list_that_contradicts_the_dump_is_kept_apart():
    result = triage(PIP_LIST + dump("0.12.0"))
    assert result["system"]["packages"] == {"torch": "2.8.0+cu128", "vllm": "0.12.0"}
    assert "2 environments" in result["warnings"][0]


def test_a_commenters_list_is_not_the_reporters():
    text = "It fails.\n\n### Before submitting a new issue...\n\nbob commented 2 days ago\n" + PIP_LIST
    assert triage(text)["system"]["packages"] == {}


@pytest.mark.parametrize("lead", ["", "Dumping input data for "])
def test_the_crash_dump_line_gives_the_version(lead):
    line = f"ERROR 01-01 00:00:00 [dump_input.py:69] {lead}V1 LLM engine (v0.10.0) with config: model='m'\n"
    assert triage(line)["system"]["packages"] == {"vllm": "0.10.0"}
