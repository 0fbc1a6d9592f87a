"""The sentences that say what was not real in a run."""

from __future__ import annotations

from collections.abc import Mapping

from diagtools.tasks.replay.model.model_copy import ModelCopy
from diagtools.tasks.replay.run.observed import Observed
from diagtools.tasks.replay.sandbox.confined_run import why_no_sandbox
from diagtools.upstream.environment.release_environment import ReleaseEnvironment
from diagtools.upstream.environment.shared_torch import TORCH
from diagtools.upstream.revisions.revision import Revision
from diagtools.util.text import code, listing


def stand_ins_of(
    observed: Observed,
    environment: ReleaseEnvironment,
    model: ModelCopy | None,
    python: str | None,
    given_up: Mapping[str, str],
    revision: Revision,
) -> tuple[str, ...]:
    """`python` is the reporter's. `given_up` has the made-up files that the run went without, each with its error."""
    found = list(observed.stand_ins)
    pinned = f", in place of the {environment.pinned_torch} that the revision pins" if environment.pinned_torch else ""
    found.append(f"the {'CUDA' if environment.has_cuda_torch else 'CPU'} build of torch {TORCH}{pinned}")
    if revision.commit:
        found.append(f"the version number and the bundled libraries of {revision.release}, since nothing is built")
    if environment.refused:
        refused = listing(code(name, 60) for name in environment.refused)
        found.append(f"nothing in place of {refused}, since only the main branch can add a package")
    if python not in (None, environment.python):
        found.append(
            f"Python {environment.python}, in place of the reporter's {python}: {environment.why_other_python}"
        )
    if observed.empty_modules:
        found.append(f"empty modules for {', '.join(sorted(observed.empty_modules))}")
    for name, version in environment.unmet.items():
        instead = environment.packages.get(name, "an empty module")
        found.append(f"{instead} in place of {name} {version}, of which the index has no wheel that fits")
    if model and model.tokenizer_is_made_up and "tokenizer" not in given_up:
        found.append("a made-up tokenizer, since the model's files have none")
    if model and model.processor_is_made_up and "processor" not in given_up:
        found.append("Transformers' default processor, since the model's files have none")
    for part, error in given_up.items():
        instead = "text alone as input" if part == "processor" else "token ids as input"
        found.append(f"{instead}, since the model's files have no {part} and a made-up one ended in {error}")
    if cause := why_no_sandbox():
        found.append(f"an audit hook in place of the sandbox, so flags that can load code are left out: {cause}")
    if model and model.template_refused:
        found.append(f"a plain chat template, since the model's own is a stranger's code and {cause}")
    if model and model.has_own_code:
        found.append("the engine's own classes or a plain configuration, in place of the model's own code")
    return tuple(
        f"{words[0].upper()}{words[1:]}." if not words.startswith("torch") else f"{words}."
        for words in dict.fromkeys(found)
    )
