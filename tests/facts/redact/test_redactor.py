import json

import pytest
from support import example, triage

import diagtools
from diagtools.analysis.matching.catalogue import all_failures
from diagtools.facts.redact import Redactor

TOKEN = "hf_" + "madeUp0" * 5


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        (f"bad token {TOKEN}", TOKEN),
        ("export HF_TOKEN=plainword", "plainword"),
        ("WANDB_API_KEY='two words'", "words"),
        ("MY_SERVICE_KEY=k3y", "k3y"),
        ("--api-key first second --port 1", "second"),
        ("--hf-token=abc123", "abc123"),
        ("{'api_key': ['one1', 'two2'], 'port': 1}", "two2"),
        ('{\\"password\\": \\"hunter2\\"}', "hunter2"),
        ("Authorization: Bearer abc.def.ghi", "abc.def"),
        ("https://ann:s3cret@mirror.example/simple", "s3cret"),
        ("https://ann:s3cret@mirror.example/simple", "mirror"),
        ("https://ann:s3cret@mirror.example/simple", "ann"),
        ("curl -u ann:s3cret x", "s3cret"),
        ("curl --proxy-user 'ann:s3cret' x", "ann"),
        ("docker login registry -u ann -p s3cret", "s3cret"),
        ("ENV HF_TOKEN s3cret", "s3cret"),
        ('setx OPENAI_API_KEY "s3cret"', "s3cret"),
        ("aws configure set aws_secret_access_key s3cret", "s3cret"),
        ("wandb login 0a1b2c3d", "0a1b2c3d"),
        ("/home/ann/x and /data/ann/y", "ann"),
        ("/Users/ann.lee/x", "lee"),
        ("C:\\Users\\Ann Lee\\x.py", "Lee"),
        ("/tmp/torchinductor_ann/x", "ann"),
        ("ann@gpu-box-7:~$ ls", "gpu-box-7"),
        ("write to ann.lee@example.org", "example"),
        ("tcp://10.1.2.3:2345", "10.1.2.3"),
        ("worker-3     10.0.0.7", "10.0.0.7"),
        ("NVIDIA_HEAD_IP: 10.0.0.7", "10.0.0.7"),
        ("peer [2001:db8::8a2e:370]:80", "db8"),
        ("nodeA7:123:456 [0] NCCL WARN on nodeA7", "nodeA7"),
        ("MASTER_ADDR=headnode", "headnode"),
        ("--master-addr head-0", "head-0"),
        ("cannot reach w3.pods.svc.cluster.local.", "pods"),
        ("GPU-1b2c3d4e-1111-2222-3333-444455556666", "1b2c3d4e"),
    ],
)
def test_sensitive_values_are_hidden(text, hidden):
    assert hidden not in Redactor().text(text)


@pytest.mark.parametrize(
    "text",
    [
        "nvidia-cublas-cu12==12.8.4.1",
        "CUBLAS_VERSION=12.9.1.4 libcudnn.so.9.1.0.70 vLLM 0.10.1.1",
        "max_num_batched_tokens=8192 tokenizer='x' --max-tokens 5 eos_token='</s>' api_key=None",
        "[conda] nvidia-curand-cu12        10.3.9.90                pypi_0    pypi",
        "nvidia-cufft-cu12      10.9.0.58",
        "tiktoken: 0.12.0",
        "docker run --user 1000:1000 -u root:root -p 8000:8000",
        "Please set HF_TOKEN before you start, and set max_num_batched_tokens 131072",
        "[multiproc_executor.py:492] ValueError",
        "soundfile              0.12.1.1",
        "cuDNN version : 9.10.2.21",
        "numTokensPerPage=%d256256256544",
        "tcp://127.0.0.1:1 and 0.0.0.0 and http://localhost:8000",
        "c10::add at::cuda::face 09:14:05",
        "https://docs.vllm.ai/en/latest https://github.com/vllm-project/vllm",
        "/home/vllm/.venv/site-packages/vllm/envs.py",
        "Unexpected token: brace; self.local = threading.local()",
    ],
)
def test_harmless_text_is_left_alone(text):
    assert Redactor().text(text) == text


def test_one_value_gets_one_alias_and_a_second_pass_changes_nothing():
    once = Redactor().text("10.0.0.1 10.0.0.2 10.0.0.1 /home/ann/x HF_TOKEN=abc")
    assert once == "<address-1> <address-2> <address-1> /home/<user-1>/x HF_TOKEN=<secret-1>"
    assert Redactor().text(once) == once


def test_a_name_learned_on_a_line_that_is_not_kept_is_hidden_everywhere():
    text = f"ann@rack9:~$ HF_TOKEN={TOKEN} vllm serve /data/ann/m --api-key k3y\nOSError: rack9 refused {TOKEN}"
    shared = json.dumps(triage(text))
    assert [word for word in ("ann", "rack9", TOKEN, "k3y") if word in shared] == []
    assert TOKEN in json.dumps(diagtools.diagnose(text, redact=False).to_dict())


@pytest.mark.parametrize("failure", all_failures(), ids=lambda failure: failure.id)
def test_the_diagnosis_is_the_same_before_and_after(failure):
    text = "/home/reported/x [pip3] a==1\n[pip3] nvidia-cublas-cu12==12.8.4.1\n" + example(failure.id)
    # One example keeps its model in a folder whose name says nothing of it.
    text = text.replace("/models/hybrid", "/models/model")
    assert triage(text) == diagtools.diagnose(text, redact=False).to_dict()


def test_a_line_of_source_holds_no_secret():
    assert Redactor().text("token = self.stream.step(x)") == "token = self.stream.step(x)"
    assert "Abc(12" not in Redactor().text("password = Abc(12xyz")
