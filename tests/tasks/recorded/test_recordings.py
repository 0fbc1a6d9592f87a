"""A recording stands for a run that CI cannot make, so it must be a run of the code as it is."""

import shutil

import pytest

from diagtools.analysis.matching.catalogue import all_failures, file_of, get_failure
from diagtools.tasks.bench.subjects import SUBJECTS
from diagtools.tasks.recorded import fingerprint, recorded_document
from diagtools.tasks.recorded.fingerprint import source_of_reproducer, source_of_timing

STALE = "its source has changed: run `diagtools record diagtools/tasks/recorded {}` on a GPU"


@pytest.mark.parametrize("name", [failure.id for failure in all_failures() if failure.gpu_scenario])
def test_a_reproducers_recording_is_of_todays_source(name):
    assert recorded_document("reproduction", name)[fingerprint.KEY] == source_of_reproducer(name), STALE.format(name)


@pytest.mark.parametrize("name", [subject.id for subject in SUBJECTS if recorded_document("timing", subject.id)])
def test_a_timings_recording_is_of_todays_source(name):
    assert recorded_document("timing", name)[fingerprint.KEY] == source_of_timing(name), STALE.format(name)


@pytest.mark.parametrize(
    ("edited", "added", "counts"),
    [
        ("failures/trtllm_page_size/gpu_reproducer.py", "PAGE = 16", True),
        ("harness/gpu/paged_cache.py", "PAGE = 16", True),  # which it imports
        ("failures/trtllm_page_size/gpu_reproducer.py", "# A remark.", False),
        ("output/views/words.py", "PAGE = 16", False),
    ],
)
def test_which_edits_call_for_a_new_recording(monkeypatch, tmp_path, edited, added, counts):
    script = file_of(get_failure("trtllm-page-size"), "gpu_reproducer.py")
    before = fingerprint.fingerprint(script, ())
    copy = shutil.copytree(script.parents[2], tmp_path / "diagtools", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(fingerprint, "_ROOT", tmp_path)
    (copy / edited).write_text(f"{(copy / edited).read_text()}\n{added}\n")
    assert (fingerprint.fingerprint(copy / "failures/trtllm_page_size/gpu_reproducer.py", ()) != before) == counts


def test_a_docstring_does_not_count_and_any_other_string_does(tmp_path):
    def of(source):
        (tmp_path / "script.py").write_text(source)
        return fingerprint.fingerprint(tmp_path / "script.py", ())

    plain = 'def run():\n    return """16"""\n'
    assert of('"""Top."""\n\ndef run():\n    """One.\n\n    Two.\n    """\n    return """16"""\n') == of(plain)
    assert of(plain.replace("16", "32")) != of(plain)
    in_a_dict = 'SIZES = {\n    "page":\n        """16""",\n}\n'
    assert of(in_a_dict.replace("16", "32")) != of(in_a_dict)
