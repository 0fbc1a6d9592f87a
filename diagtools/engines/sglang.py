"""The record of SGLang."""

from diagtools.engines.engine import Server

SGLANG = Server(
    name="sglang",
    package="sglang",
    title="SGLang",
    oldest_swept="0.4.9",
    repository="sgl-project/sglang",
    source_folder="python/",
    requirements_file="python/pyproject.toml",
    built_paths=("sglang/_version.py",),
    oldest_in_tables="0.4.0",
    oldest_with_defaults="0.4.0",
    oldest_replayed="0.5.0",
    launch_pattern=(
        r"sglang\s+serve|-m\s+(?:sglang(?:_router)?\.launch_server|dynamo\.sglang"
        r"|sglang\.(?:bench_one_batch|bench_latency|bench_offline_throughput|compile_deep_gemm))"
    ),
    launch_words=("sglang serve", "-m sglang.launch_server", "-m dynamo.sglang"),
    image="lmsysorg/sglang",
    usual_port=30000,
    compiled_modules=("sgl_kernel",),
    link_marks=("sgl-project/", "sglang."),
    install_extra="srt",
)
