"""A stored result means the same, and reads the same, whatever the order of its keys."""

import dataclasses
import json
import random

import pytest
import replays
from panels import through_a_notebook
from support import STORED, dump, example

import diagtools
from diagtools.facts.kinds import KINDS
from diagtools.facts.storage import load_document
from diagtools.output.export.static_page import render_document, render_results
from diagtools.tasks.bench.timing import recorded_timing
from diagtools.tasks.recorded import recorded_document
from diagtools.tasks.reproduce.reproduction import recorded_reproduction

LAUNCH = "VLLM_USE_DEEP_GEMM=0 NCCL_P2P_DISABLE=1 vllm serve org/m --swap-space 2 -tp 2 --enforce-eager --dtype half\n"
REPORT = dump("0.26.0", flashinfer="0.6.14", variables="NCCL_DEBUG=INFO") + LAUNCH + example("trtllm-page-size")[-900:]


def stored(name):
    return json.loads((STORED / f"{name}.json").read_text())


def in_order(data, order):
    if isinstance(data, dict):
        return {key: in_order(data[key], order) for key in order(list(data))}
    return [in_order(item, order) for item in data] if isinstance(data, list) else data


def reordered(document, folder):
    """The document from a notebook on disk, with its keys reversed, and with them shuffled."""
    output = {"output_type": "display_data", "data": {}, "metadata": {"diagtools": document}}
    yield through_a_notebook([output], folder / "saved.ipynb")[0].metadata.diagtools
    yield in_order(document, reversed)
    yield in_order(document, lambda keys: random.Random(0).sample(keys, len(keys)))


def views(result):
    """The text, the page with its figures, the data, and any reply that the result enters."""
    shown = [str(result), render_results(".html", [result]), result.to_dict()]
    name, diagnosis = result.kind().name, diagtools.diagnose(example("mnnvl-null-multicast"))
    if name in ("diagnosis", "reproduction", "leads", "replay"):
        results, others = [result] * (name == "reproduction"), {name: result} if name in ("leads", "replay") else {}
        shown.append(render_document(".md", result if name == "diagnosis" else diagnosis, results, **others))
    return shown


def a_replay():
    first, *others = replays.fixed().runs
    packages = {"vllm": "0.26.0", "transformers": "5.0.0", "flashinfer-python": "0.6.14"}
    rejected = {"moe": {"TRTLLM": "the GPU", "CUTLASS": "the dtype"}, "attention": {"FLASHMLA": "no MLA"}}
    first = dataclasses.replace(first, packages=packages, rejected=rejected)
    return dataclasses.replace(replays.fixed(), runs=(first, *others))


def a_backlog(folder):
    for name in ("a.txt", "b.txt"):
        (folder / name).write_text(REPORT)
    return diagtools.triage_backlog(folder, jobs=1)


def a_snapshot():
    return dataclasses.replace(diagtools.load(stored("snapshot-1")), report=diagtools.diagnose(REPORT).report)


def a_cluster():
    cluster = diagtools.load(stored("cluster-1"))
    head, *others = cluster.nodes
    return dataclasses.replace(cluster, nodes=(dataclasses.replace(head, snapshot=a_snapshot().to_dict()), *others))


def a_comparison():
    comparison = diagtools.compare({"one": REPORT, "other": example("mnnvl-null-multicast")})
    return dataclasses.replace(comparison, findings=({"trtllm-page-size": "confirmed", "cuda-oom": "at-risk"}, {}))


FRESH = {
    "investigation": lambda _: diagtools.load(stored("investigation-1")),
    "diagnosis": lambda _: diagtools.diagnose(REPORT),
    "snapshot": lambda _: a_snapshot(),
    "check": lambda _: diagtools.check_launch(LAUNCH, release="vllm==0.26.0", given={"gpu": "2 x H100 NVL"}),
    "cluster": lambda _: a_cluster(),
    "comparison": lambda _: a_comparison(),
    "backlog": a_backlog,
    "reproduction": lambda _: recorded_reproduction("mnnvl-null-multicast"),
    "timing": lambda _: recorded_timing("attention-pages"),
    "leads": lambda _: diagtools.load({**stored("leads-1-fixes"), "starts_on": {"vllm": "0.3.0"}}),
    "replay": lambda _: a_replay(),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_result_reads_as_it_did_before_it_was_saved(kind, tmp_path):
    result = FRESH[kind](tmp_path)
    expected = views(result)
    for document in reordered(result.to_dict(), tmp_path):
        assert views(diagtools.load(document)) == expected


@pytest.mark.parametrize("path", sorted(STORED.glob("*.json")), ids=lambda path: path.stem)
def test_what_an_earlier_release_stored_reads_the_same_in_any_order(path, tmp_path):
    expected = views(diagtools.load(stored(path.stem)))
    for document in reordered(stored(path.stem), tmp_path):
        assert views(diagtools.load(document)) == expected


def test_what_was_stored_with_no_order_still_names_its_engine_first():
    replay = diagtools.load(in_order(stored("replay-1"), sorted))
    assert str(replay).startswith("Reproduced on vLLM 0.26.0; first starts on 0.27.0")
    reproduction = diagtools.load(in_order(recorded_document("reproduction", "trtllm-page-size"), sorted))
    assert "vLLM 0.11.0 with FlashInfer 0.6.13" in str(reproduction)


@dataclasses.dataclass
class Either:
    value: None | int | str  # noqa: RUF036  (the order of the members must not matter)


@pytest.mark.parametrize("value", [None, 2, "two"])
def test_each_member_of_a_union_is_read(value):
    assert load_document(Either, {"kind": "either", "format": 1, "value": value}, "either") == Either(value)


def test_a_damaged_order_is_refused():
    with pytest.raises(diagtools.InputError, match="damaged"):
        diagtools.load({**stored("replay-1"), "key_order": {"/runs/0/packages": 3}})
