"""A working sample, about a head count that the GPUs do not divide. Change it into your own failure."""

from diagtools.rules import Assessment, Condition, Failure, Report, Scenario, Signature, sight

# Only lines that hold one of the words are read. Bound every repeat in the pattern.
SIGNATURE = Signature("old-sample", (" is not divisible by ",), r"AssertionError: (\d{1,6}) is not divisible by (\d{1,4})$")


def assess(report: Report) -> Assessment | None:
    seen = sight(report, SIGNATURE)
    if seen is None:
        return None
    size, ranks = seen.match.groups()
    tp = report.setting("tensor_parallel_size")
    return Assessment(
        seen=seen,
        conditions=[Condition.on("The divisor is the tensor parallel size", tp, lambda value: value == ranks)],
        advice=[f"Use a `--tensor-parallel-size` that divides {size}."],
    )


FAILURE = Failure(
    id="old-sample",
    title="A layer's size is not a multiple of the tensor parallel size",
    cause="Each GPU takes an equal part of the layer.",
    links=(),
    assess=assess,
    signatures=(SIGNATURE,),
    # Remove this line and reproducer.py if you have no reproducer.
    scenario=Scenario("vllm", broken="0.27.0", broken_with={"ranks": 8}, fixed_with={"ranks": 4}),
)
