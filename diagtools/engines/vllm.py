"""The record of vLLM."""

from diagtools.engines.engine import Server

VLLM = Server(
    name="vllm",
    package="vllm",
    title="vLLM",
    oldest_swept="0.9.2",
    repository="vllm-project/vllm",
    requirements_file="requirements/cuda.txt",
    built_paths=("vllm/_version.py", "vllm/vllm_flash_attn/", "vllm/third_party/", "vllm/grpc/vllm_engine_pb2"),
    oldest_in_tables="0.4.0",
    oldest_with_defaults="0.5.0",
    oldest_replayed="0.10.0",
    # `vllm bench serve` is a client, and starts no engine.
    launch_pattern=(
        r"vllm\s+(?:serve|run-batch|bench\s+(?:throughput|latency))|-m\s+(?:vllm\.entrypoints\.[\w.]*\w|dynamo\.vllm)"
    ),
    launch_words=("vllm serve", "-m vllm.entrypoints", "-m dynamo.vllm"),
    image="vllm/vllm-openai",
    usual_port=8000,
    compiled_modules=("vllm._C", "vllm._C_stable_libtorch"),
    link_marks=("vllm-project/", "vllm.ai/"),
)
# From this release on its main library uses only torch's stable ABI, so a newer torch than the pin may load it.
VLLM_STABLE_ABI = "0.24.0"
