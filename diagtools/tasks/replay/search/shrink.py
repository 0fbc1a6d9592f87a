"""Take GPUs, parts of the request, layers and settings away from a launch, for as long as it fails in the same way."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence

from diagtools.facts.client_request import ClientRequest
from diagtools.facts.launch import flag_of
from diagtools.ingest.parse.requests.request_file import as_json
from diagtools.ingest.read.decoding import decode
from diagtools.tasks.replay.replay import STAGES, Run
from diagtools.tasks.replay.replayed_launch import ReplayedLaunch
from diagtools.tasks.replay.replayer import Attempt, Replayer, runs_at_once
from diagtools.tasks.replay.requests.workload import Workload
from diagtools.tasks.replay.search.commit_results import Shrunk
from diagtools.tasks.replay.search.shrink_request import smallest_request
from diagtools.tasks.replay.search.symptom import Symptom
from diagtools.tasks.replay.simulated_gpus import rank_count
from diagtools.upstream.revisions.revision import Revision

_OVERRIDES = {"vllm": "hf_overrides", "sglang": "json_model_override_args"}
_LAYERS, _FEW_LAYERS = "num_hidden_layers", (1, 2, 4, 8)
_SIZES = ("tensor_parallel_size", "data_parallel_size", "pipeline_parallel_size", "expert_parallel_size", "ep_size")


def shrink(replayer: Replayer, failing: Revision, symptom: Symptom, runs: list[Run]) -> Shrunk:
    """Return the smallest launch that was found. Its run is added to `runs`, and the other tries are only counted."""
    shrinker = _Shrinker(replayer, failing, symptom)
    shrinker.fewer_gpus()  # first, since each later try is then faster
    request = shrinker.smaller_request()
    layers = shrinker.fewer_layers()
    while shrinker.fewer_settings():
        shrinker.fewer_gpus()
    if shrinker.run is not symptom.run:
        runs.append(shrinker.run)
    left = shrinker.settings()
    removed = (name for name in _whole_flags(replayer.passed) if name not in left)
    command = shrinker.run.command or replayer.command or ""
    gpus = rank_count(shrinker.launch.options)
    return Shrunk(
        command, gpus, runs.index(shrinker.run), layers, tuple(map(flag_of, removed)), shrinker.tries, request
    )


class _Shrinker:
    def __init__(self, replayer: Replayer, failing: Revision, symptom: Symptom) -> None:
        self._replayer, self._failing, self._symptom = replayer, failing, symptom
        self.launch = replayer.launch
        self.workload = replayer.workload
        self.run = symptom.run
        self.tries = 0

    def settings(self) -> list[str]:
        left = _whole_flags([*self.launch.options, *self.launch.variables])
        return [name for name in _whole_flags(self._replayer.passed) if name in left]

    def fewer_gpus(self) -> None:
        def capped(names: Sequence[str], most: int) -> ReplayedLaunch:
            values = {name: self.launch.options.get(name, "") for name in names}
            return self._with({name: str(most) for name, n in values.items() if n.isdecimal() and int(n) > most})

        # All together first, since one size must often divide another.
        for names in (_SIZES, *([name] for name in _SIZES)):
            self._take_the_first([capped(names, most) for most in (1, 2, 4)])

    def smaller_request(self) -> str | None:
        """Return the smallest request that fails, which the later tries then send."""

        def only(requests: Sequence[ClientRequest]) -> Workload:
            origin = self.workload.origin if self.workload.requests else "given"
            return dataclasses.replace(self.workload, requests=tuple(requests), origin=origin, made_up=())

        def send(requests: Sequence[ClientRequest]) -> tuple[Run, bool]:
            (run,) = self._try([self.launch], only(requests))
            return run, self._symptom.sign(run) == "fails"

        found = None if self.run.script else smallest_request(self.run, send)
        if found is None:
            return None
        self.workload, self.run = only(found[:1]), found[1]
        return as_json([found[0]])

    def fewer_layers(self) -> int | None:
        """The engine's own flag cuts the model, so that the launch can be run as it is printed."""
        path, config = self._config()
        layers, whole = config.get(_LAYERS), self.run
        if not isinstance(layers, int) or STAGES.index(whole.stage or "arguments") < STAGES.index("model"):
            return None

        def cut(count: int) -> ReplayedLaunch:
            lists = {
                key: value[:count] for key, value in config.items() if isinstance(value, list) and len(value) == layers
            }
            return self._with({f"{path}.{key}": json.dumps(value) for key, value in {_LAYERS: count, **lists}.items()})

        before = self.launch
        self._take_the_first([cut(count) for count in _FEW_LAYERS if count < layers])
        if whole.weights_gib and self.run.weights_gib >= whole.weights_gib:  # the engine did not heed the flag
            self.launch, self.run = before, whole
        return int(self.launch.options[f"{path}.{_LAYERS}"]) if self.launch is not before else None

    def fewer_settings(self) -> bool:
        """Drop what is not needed, and say whether there was any."""
        names = [name for name in self.settings() if name != _OVERRIDES[self._replayer.engine.name]]
        runs = self._try([self.launch.without([name]) for name in names])
        spare = [name for name, run in zip(names, runs, strict=True) if self._symptom.sign(run) == "fails"]
        if spare and not self._take_the_first([self.launch.without(spare)]):
            for name in spare:  # some can go only while another stays
                self._take_the_first([self.launch.without([name])])
        return bool(set(names) - set(self.settings()))

    def _config(self) -> tuple[str, dict[str, object]]:
        """Return the section of the model's configuration that has its layers, and the option that overrides it."""
        option = _OVERRIDES[self._replayer.engine.name]
        model = self._replayer.models.get("model")
        if model is None or not (model[1] / "config.json").is_file():
            return option, {}
        config = json.loads(decode((model[1] / "config.json").read_bytes()))
        inner = config.get("text_config")
        return (f"{option}.text_config", inner) if isinstance(inner, dict) else (option, config)

    def _with(self, options: dict[str, str]) -> ReplayedLaunch:
        return dataclasses.replace(self.launch, options={**self.launch.options, **options})

    def _take_the_first(self, launches: list[ReplayedLaunch]) -> bool:
        launches = [one for place, one in enumerate(launches) if one not in (self.launch, *launches[:place])]
        for start in range(0, len(launches), runs_at_once()):
            batch = launches[start : start + runs_at_once()]
            for launch, run in zip(batch, self._try(batch), strict=True):
                if self._symptom.sign(run) == "fails" and not self._symptom.lost_flags(run):
                    self.launch, self.run = launch, run
                    return True
        return False

    def _try(self, launches: list[ReplayedLaunch], workload: Workload | None = None) -> list[Run]:
        replayer, theirs = self._replayer, self._replayer.is_the_reporters(self._failing)
        machines = (dataclasses.replace(replayer.machine, count=rank_count(one.options)) for one in launches)
        attempts = [
            Attempt(self._failing, "shrink", theirs, smaller=pair, workload=workload or self.workload)
            for pair in zip(launches, machines, strict=True)
        ]
        runs = replayer.run_all(attempts)
        self.tries += len(runs)
        return runs


def _whole_flags(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(name.partition(".")[0] for name in names))
