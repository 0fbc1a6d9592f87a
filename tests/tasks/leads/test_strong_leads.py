"""What makes a lead strong, and what is no candidate at all. Each change has the report's words and a fix's title."""

import json

import pytest
from histories import BODY, BROKEN, MENDED, POOL, REPORT, TITLE, busy_project, item

import diagtools

WANTED, POP = "        wanted = count // self.block_size\n", "        return self.free_blocks.pop(wanted)\n"
ERROR = "2025-01-21 10:00:00 IndexError"
UNVERSIONED = REPORT.replace("vllm==0.2.0", "")
FIX = "Fix IndexError: the mamba pool runs dry with Jamba and chunked prefill, and take dies on an exhausted deque"
DESCRIPTION = REPORT  # so that the words alone give a high score


@pytest.fixture
def project(offline, tmp_path):
    return busy_project(tmp_path / "clone.git")


@pytest.fixture
def grades(project, cli):
    def search(text=REPORT):
        project.index(cli)
        return {fix.number: fix.strength for fix in diagtools.find_leads(diagtools.diagnose(text)).fixes}

    return search


def before_the_crash(*lines):
    return BROKEN.replace(POP, "".join(f"        {line}\n" for line in lines) + POP)


def with_inner_frame(text, file):
    frame = f'2025-01-21 10:00:00   File "/venv/site-packages/{file}", line 9, in pop\n'
    return text.replace(ERROR, frame + ERROR)


REFUSAL = before_the_crash("if self.is_mamba:", "    raise ValueError(", '        "No chunked prefill :("', "    )")
CHANGES = {
    "the line": ({POOL: MENDED}, "strong"),
    "the function": ({POOL: before_the_crash("self.refill(wanted)")}, "strong"),
    "a guard": ({POOL: before_the_crash("if not self.free_blocks:", "    return None")}, "strong"),
    "another file": ({"vllm/core/mamba.py": "exhausted_deque = refill(free_blocks)\n"}, "weak"),
    "another function": ({POOL: BROKEN.replace("len(self.free_blocks)", "1 + len(self.free_blocks)")}, "weak"),
    "the next function's first line": ({POOL: BROKEN.replace("size(self)", "size(self, wanted=0)")}, "weak"),
    "a test": ({"vllm/tests/test_pool.py": "assert free_blocks > 0.5\n"}, "weak"),
    "dead code": ({POOL: BROKEN.replace(WANTED, "")}, "weak"),
    "a refusal": ({POOL: REFUSAL}, "weak"),
    "logging": ({POOL: before_the_crash("# free_blocks", "logger.info(", '    "mamba %s", wanted', ")")}, "weak"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_only_a_change_that_mends_the_crashing_code_is_strong(project, grades, change):
    files, strength = CHANGES[change]
    project.merge(400, FIX, 21, files, DESCRIPTION)
    assert grades()[400] == strength


@pytest.mark.parametrize("title", [FIX.replace("Fix IndexError", "Add a prefix"), f"{FIX}: remove unused code"])
def test_a_title_that_only_looks_like_a_fixs_is_weak(project, grades, title):
    project.merge(400, title, 22, {POOL: MENDED}, DESCRIPTION)
    assert grades()[400] == "weak"


@pytest.mark.parametrize(
    ("check", "strength"),
    [("", "strong"), ("assert count >= 0 or self.is_mamba", "strong"), ('assert count > 0, "Too few"', "weak")],
)
def test_a_check_may_be_dropped_or_loosened_but_not_reworded(project, grades, check, strength):
    project.merge(399, "Check", 16, {POOL: before_the_crash("assert count > 0")})
    project.name("tags/v0.2.1")
    project.merge(400, FIX, 21, {POOL: before_the_crash(check)}, DESCRIPTION)
    assert grades(REPORT.replace(POP.strip(), "assert count > 0").replace("0.2.0", "0.2.1"))[400] == strength


def test_an_outer_frame_is_not_the_crashing_code(project, grades):
    project.merge(400, FIX, 21, {POOL: MENDED}, DESCRIPTION)
    assert grades(with_inner_frame(REPORT, "vllm/other.py"))[400] == "weak"
    assert grades(with_inner_frame(REPORT, "torch/other.py"))[400] == "strong"


def test_nor_is_the_loop_that_every_traceback_starts_with(project, grades):
    project.merge(399, "Rename", 16, {POOL: BROKEN.replace("take", "run_busy_loop")})
    project.merge(400, FIX, 21, {POOL: MENDED.replace("take", "run_busy_loop")}, DESCRIPTION)
    assert grades(with_inner_frame(REPORT.replace("in take", "in run_busy_loop"), "zmq/other.py"))[400] == "weak"


def test_nor_is_the_place_at_which_a_device_fault_shows(project, grades):
    error = "RuntimeError: CUDA error: misaligned address"
    project.merge(400, FIX, 21, {POOL: MENDED}, f"{DESCRIPTION} {error}")
    assert grades(REPORT.replace("IndexError: pop from an exhausted deque", error))[400] == "weak"


def test_nor_is_a_function_of_the_same_name_in_another_class(project, grades):
    other = "class Other:\n    def take(self, count):\n        return count\n"
    project.merge(399, "Add", 16, {POOL: BROKEN + other})
    project.merge(400, FIX, 21, {POOL: BROKEN + other.replace("return count", "return free_blocks")}, DESCRIPTION)
    assert grades()[400] == "weak"


@pytest.mark.parametrize(
    ("files", "title", "strength"),
    [
        ({"vllm/other.py": "x = 1\n"}, TITLE, "strong"),
        ({POOL: REFUSAL}, TITLE, "weak"),
        ({"docs/pool.md": "Do not do that"}, TITLE, "weak"),
        ({"tests/test_pool.py": "LEAST = 0.5\n"}, TITLE, "weak"),
        ({"tests/test_pool.py": "LEAST = 0.5\n"}, "[Bug] test_pool fails", "strong"),
    ],
)
def test_a_change_that_says_it_fixes_the_issue_must_change_what_failed(project, grades, files, title, strength):
    project.items.append(item(350, title, BODY, 20))
    project.merge(400, "Let the pool's test pass", 22, files, "Fixes #350")
    assert grades(json.dumps(item(350, title, BODY, 20)))[400] == strength


@pytest.mark.parametrize(
    ("twin", "strength"),
    [
        (BODY.replace("line 4", "line 90").replace("/venv", "/opt"), "strong"),
        (BODY.replace("in take", "in give"), "weak"),
        (BODY.replace("pop(wanted)", "pop(0)"), "weak"),
        (BODY.replace("an exhausted deque", "a closed deque"), "weak"),
        (BODY.partition("```")[0], "weak"),
    ],
    ids=["the same crash", "another function", "another line", "another message", "only the words"],
)
def test_a_twins_fix_is_strong_only_if_the_twin_shows_the_same_crash(project, grades, twin, strength):
    project.items.append(item(350, f"{TITLE} again", twin, 19))
    project.merge(400, "Tweak", 22, {"vllm/other.py": "x = 1\n"}, "Fixes #350")
    assert grades()[400] == strength


def test_a_crash_that_was_fixed_before_and_came_back_has_no_twin(project, grades):
    project.items += [item(340, "Once", BODY, 2), item(350, "Twice", BODY, 19)]
    project.merge(399, "Tweak", 16, {"vllm/one.py": "x = 1\n"}, "Fixes #340")
    project.name("tags/v0.2.1")
    project.merge(400, "Tweak", 22, {"vllm/other.py": "x = 1\n"}, "Fixes #350")
    assert grades(REPORT.replace("0.2.0", "0.2.1"))[400] == "weak"


@pytest.mark.parametrize("version", ["", "vllm==0.2.1.dev3+gabcdef0"])
def test_a_change_just_before_the_report_may_be_its_cause(project, grades, version):
    project.merge(400, FIX, 19.9, {POOL: before_the_crash("self.refill(wanted)")}, DESCRIPTION)
    assert grades(REPORT.replace("vllm==0.2.0", version))[400] == "weak"


@pytest.mark.parametrize("text", [REPORT, UNVERSIONED], ids=["a build that names the last release", "no version"])
@pytest.mark.parametrize("piece", ["line", "function", "message", "outer line"])
def test_a_change_that_the_traceback_shows_is_no_candidate(project, grades, text, piece):
    if piece == "function":
        source, text = BROKEN.replace("take", "borrow"), text.replace("in take", "in borrow")
    elif piece == "message":
        source = before_the_crash("raise IndexError(", '    "pop from an exhausted deque"', ")")
        text = text.replace(POP.strip(), "raise IndexError(")
    else:
        source, text = MENDED, text.replace("free_blocks.pop", "refilled().pop")
    project.merge(399, FIX, 17, {"vllm/earlier.py": "x = 1\n"}, DESCRIPTION)
    project.merge(400, FIX, 18, {POOL: source}, DESCRIPTION)
    project.merge(401, "Fix the mamba pool", 22, {"vllm/later.py": "x = 1\n"})
    assert grades(with_inner_frame(text, "vllm/other.py") if piece == "outer line" else text) == {401: "weak"}


def test_the_cause_is_no_candidate_in_a_file_whose_start_is_unknown(project, grades):
    project.commit("Grow", 16, {POOL: BROKEN + "".join(f"name_{number} = {number}\n" for number in range(3000))})
    project.commit("Shrink", 17, {POOL: BROKEN})
    project.merge(400, FIX, 18, {POOL: MENDED}, DESCRIPTION)
    assert 400 not in grades(UNVERSIONED.replace("free_blocks.pop", "refilled().pop"))


def test_a_change_whose_title_says_that_it_refuses_is_weak(project, grades):
    source = before_the_crash("is_dry = not self.free_blocks", "if is_dry:", "    raise ValueError(count)")
    project.merge(400, f"{FIX}: raise early", 21, {POOL: source}, DESCRIPTION)
    assert grades()[400] == "weak"


def test_a_release_whose_branch_reverted_the_fix_lacks_it(project, grades):
    project.merge(400, FIX, 18, {POOL: MENDED}, DESCRIPTION)
    project.name("heads/release")
    project.commit(f'Revert "{FIX} (#400)"', 19, {POOL: BROKEN}, "release")
    project.name("tags/v0.3.0", "release")
    assert grades(REPORT.replace("0.2.0", "0.3.0"))[400] == "strong"
