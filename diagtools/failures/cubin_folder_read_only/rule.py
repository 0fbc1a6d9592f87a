from diagtools.rules import Affected, Assessment, Failure, Report, Scenario, Signature, sight
from diagtools.rules.releases import released_between, upgrade_flashinfer, version_fact

AFFECTED = Affected("flashinfer-python", first="0.6.5", fixed="0.6.16")
# Matches: PermissionError: [Errno 13] Permission denied: '/lib/flashinfer_cubin/cubins/flashinfer'
REFUSED = Signature(
    "cubin-folder-read-only",
    ("flashinfer_cubin/cubins/flashinfer",),
    r"(?:Permission denied|(?P<mount>Read-only file system)): "
    r"(?:'[^']{1,500}' -> )?"  # what a link was to point to
    r"'?[^']{0,500}?flashinfer_cubin/cubins/flashinfer(?:['/]|$)",
)
_FOLDER = "`flashinfer_cubin/cubins`"


def assess(report: Report) -> Assessment | None:
    seen = sight(report, REFUSED)
    if seen is None:
        return None
    advice = [upgrade_flashinfer(report, AFFECTED.fixed)]
    if seen.match["mount"]:
        advice.append(f"To stay on this build, mount a writable volume on the folder `flashinfer` in {_FOLDER}.")
    else:
        advice.append(f"To stay on this build, give the server's user write access to {_FOLDER} and its subfolders.")
    advice.append("Or uninstall `flashinfer-cubin`: FlashInfer then downloads the kernels into the user's own cache.")
    details, cautions = [], []
    if any(frame.function == "gen_trtllm_gen_routing_module" for frame in seen.frames):
        details.append(
            "The separate routing module, new in FlashInfer 0.7.0, writes there again. "
            f"Make {_FOLDER} writable, or set `FLASHINFER_CUBIN_DIR` to a writable copy of it."
        )
    elif not released_between(version_fact(report, AFFECTED.package), AFFECTED.fixed):
        cautions.append(f"Before {AFFECTED.fixed}, `FLASHINFER_CUBIN_DIR` is ignored while that package is installed.")
    return Assessment(seen=seen, details=details, advice=advice, cautions=cautions)


FAILURE = Failure(
    id="cubin-folder-read-only",
    title="FlashInfer writes into the installed `flashinfer-cubin`",
    cause="It puts the headers of its TRTLLM kernels into that package's folder, where this user may not write.",
    affected=(AFFECTED,),
    links=(
        "https://github.com/flashinfer-ai/flashinfer/issues/2834",
        "https://github.com/flashinfer-ai/flashinfer/pull/3468",
        "https://github.com/flashinfer-ai/flashinfer/pull/3062",
    ),
    assess=assess,
    signatures=(REFUSED,),
    depends_on=("flashinfer-cubin",),
    scenario=Scenario("flashinfer-python", broken="0.6.15.post1", fixed="0.6.16", contrast="release"),
)
