"""`diagtools index` on a made-up git folder and a file of items."""

import contextlib
import json
import shutil
import sqlite3
import subprocess

import pytest
from filelock import FileLock
from histories import BROKEN, MENDED, POOL, REPORT, REPOSITORY, TITLE, Clone, item

import diagtools
from diagtools.engines.vllm import VLLM
from diagtools.ingest.parse.prose.references import issues_closed_by
from diagtools.tasks.leads.history_search import Indexes
from diagtools.upstream.tracker import patches
from diagtools.upstream.tracker.index_file import index_path, opened
from diagtools.upstream.tracker.lookups import History


@pytest.fixture
def clone(offline, tmp_path):
    made = Clone(tmp_path / "clone.git")
    made.name("tags/v0.1.0")
    return made


def changes():
    with opened(VLLM) as index:
        return {change.number or change.title: change for change in History(VLLM, index).changes}


def touches(file=POOL):
    with opened(VLLM) as index:
        return [touch[2:5] for touch in History(VLLM, index).touches(file)]


def test_a_change_has_the_first_release_that_holds_it_and_a_candidate_is_none(clone, cli):
    clone.merge(1, "One", 1)
    clone.name("tags/v0.9.0rc1")
    clone.name("tags/v0.9.0")
    clone.name("tags/very-old")
    clone.merge(2, "Two", 2)
    clone.name("tags/v0.10.0")
    clone.merge(3, "Three", 3)
    assert clone.index(cli)[0] == 0
    assert {key: one.release for key, one in changes().items()} == {"Start": "0.1.0", 1: "0.9.0", 2: "0.10.0", 3: None}


@pytest.mark.parametrize(
    ("message", "written", "is_a_pick"),
    [
        ("Mend the pool (#5)", 2, True),
        ("Mend the pool (#5) (#9)", 3, True),
        ("[Cherry-pick to release/v0.1] Mend the pool (#5) (#9)", 3, True),
        ("[Deps] cherry-pick #5 onto release (#9)", 3, True),
        ("Cherry-picks for 0.1.1 (#9)\n\n* Mend the pool (#5)", 3, True),
        ("Other words\n\n(cherry picked from commit SHA)", 3, True),
        ("Follow up on #5 (#9)", 3, False),
        ('Revert "Mend the pool (#5)" (#9)', 3, False),
    ],
)
def test_a_cherry_pick_gives_its_original_the_earlier_release(clone, cli, message, written, is_a_pick):
    clone.name("heads/release")
    clone.merge(5, "Mend the pool", 2, {POOL: MENDED})
    clone.commit(message.replace("SHA", clone.flush()), 3, {POOL: MENDED}, "release", written)
    clone.items += [item(9, "The pick", day=3, merged=True)] if "#9" in message else []
    clone.name("tags/v0.1.1", "release")
    clone.name("tags/v0.2.0")
    clone.index(cli)
    assert (changes()[5].release, len(changes())) == (("0.1.1", 2) if is_a_pick else ("0.2.0", 3))


def test_a_revert_is_marked_and_a_forks_own_numbers_are_not_taken(clone, cli):
    clone.merge(5, "Mend the pool", 2)
    clone.merge(6, 'Revert "Mend the pool"', 3)
    clone.commit("Something of the fork's (#5)", 4)
    clone.commit("Numbered as an issue (#7)", 5)
    clone.items.append(item(7, "An issue"))
    clone.index(cli)
    assert {key for key, one in changes().items() if one.is_reverted} == {5}
    assert set(changes()) == {"Start", 5, 6, "Something of the fork's", "Numbered as an issue"}


def release_with(clone, version, messages, day):
    """Branch off, add these commits to the branch alone, and tag it."""
    clone.name(f"heads/{version}")
    for hour, message in enumerate(messages):
        clone.commit(message, day + hour / 24, branch=version)
    clone.name(f"tags/v{version}", version)


@pytest.mark.parametrize(
    "revert",
    [
        "Back out\n\nThis reverts commit SHA.",
        'Revert "Mend the pool (#5)"',
        'Revert "Mend the p… (#9)',
        "revert(core): #4 and #5 on the release (#9)",
    ],
)
def test_a_release_whose_branch_reverts_a_change_does_not_hold_it(clone, cli, revert):
    clone.merge(5, "Mend the pool", 2, {POOL: MENDED})
    revert = revert.replace("SHA", clone.flush())
    release_with(clone, "0.2.0", [revert], 3)
    clone.name("tags/v0.2.0.post1", "0.2.0")
    clone.index(cli)
    assert changes()[5].release is None
    clone.merge(6, "More", 4)
    release_with(clone, "0.3.0", [revert], 5)
    clone.merge(7, "More again", 6)
    clone.name("tags/v0.4.0")
    clone.index(cli)
    assert (changes()[5].release, changes()[5].is_reverted, changes()[6].release) == ("0.4.0", False, "0.3.0")


def test_a_revert_that_is_picked_taken_back_or_later_than_the_release(clone, cli):
    for number in (1, 2, 3):
        clone.merge(number, f"Change {number}", number)
    clone.name("tags/v0.2.0", "main~2")
    clone.merge(4, "Change 4", 4)
    picked = '[Cherry-pick to 0.3.0] Revert "Change 2" (#5) (#6)'
    taken_back = ['Revert "Change 3"', 'Revert "Revert "Change 3""']
    release_with(clone, "0.3.0", ['Revert "Change 1"', picked, *taken_back], 6)
    clone.merge(5, 'Revert "Change 2"', 5)
    clone.name("tags/v0.4.0")
    clone.index(cli)
    found = {number: (changes()[number].release, changes()[number].is_reverted) for number in (1, 2, 3, 5)}
    assert found == {1: ("0.2.0", True), 2: (None, True), 3: ("0.3.0", False), 5: ("0.3.0", False)}


@pytest.fixture
def fork(clone, tmp_path):
    """Give a clone of a fork, which is behind the project and has a commit of its own."""
    theirs = Clone(tmp_path / "fork.git")
    theirs.name("tags/v0.1.0")
    theirs.commit("Our own patch", 9)
    theirs.flush()
    clone.merge(5, "Mend", 2, {POOL: MENDED})
    clone.flush()
    subprocess.run(["git", "clone", "-q", theirs.folder, tmp_path / "work"], check=True)
    (tmp_path / "none.jsonl").touch()
    theirs.folder = tmp_path / "work"
    return theirs


@pytest.mark.parametrize(("remote", "address"), [("upstream", "/a/mirror"), ("up", f"git@github.com:{REPOSITORY}.git")])
def test_a_forks_clone_gives_the_projects_main_branch(clone, fork, cli, tmp_path, remote, address):
    def index():
        return cli("index", "vllm", "--git", fork.folder, "--from", tmp_path / "none.jsonl")

    assert "origin/main" in index()[1] and "Our own patch" in changes()
    fork.git("remote", "add", remote, address)
    status, _, err = index()
    assert status == 2 and f"git fetch --tags {remote}" in err
    fork.git("fetch", "-q", clone.folder, f"main:refs/remotes/{remote}/main")
    assert f"{remote}/main" in index()[1] and set(changes()) == {"Start", 5}


def test_the_branch_that_is_checked_out_is_not_taken_for_the_main_one(clone, cli):
    clone.name("heads/mine")
    clone.merge(5, "Mend", 2)
    clone.git("symbolic-ref", "HEAD", "refs/heads/mine")
    clone.index(cli)
    assert 5 in changes() and changes()[5].commit


def test_a_patch_gives_its_function_and_lines_whatever_the_users_settings(clone, cli):
    for setting in (
        "diff.noprefix false",
        "diff.mnemonicPrefix true",
        "color.ui always",
        "diff.external false",
        "log.showRoot false",
    ):
        clone.git("config", *setting.split())
    clone.merge(5, "Mend", 2, {POOL: MENDED, "python/vllm/é f.py": "++ x\n", "logo.png": "\0\1"})
    clone.index(cli)
    assert touches()[-1] == ("take", "return self.free_blocks.pop(wanted)", "return self.refilled().pop(wanted)")
    assert len(touches()) == 2 and touches("vllm/é f.py") == [("", "", "++ x")]


def test_an_update_reads_only_what_is_new_and_sees_new_tags_and_edits(clone, cli):
    clone.merge(5, "Mend", 2, {POOL: MENDED})
    clone.index(cli)
    clone.items[0] |= {"title": "Mend the pool", "updated_at": "2025-02-01T00:00:00Z"}
    clone.merge(6, "Break", 3, {POOL: BROKEN})
    clone.name("tags/v0.2.0")
    assert "New or changed: 1 commits, and 2 issues" in clone.index(cli)[1]
    assert (changes()[5].title, changes()[5].release, len(touches())) == ("Mend the pool", "0.2.0", 3)
    assert "New or changed: 0 commits, and 0 issues" in clone.index(cli)[1]


def test_an_interrupted_run_keeps_what_it_read(clone, cli, monkeypatch):
    for number in range(1, 6):
        clone.merge(number, "Edit", number, {POOL: f"{BROKEN}# {number}\n"})
    store = patches._store

    def interrupted(index, commit, *rest):
        store(index, commit, *rest)
        if commit == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(patches, "_BATCH", 2)
    with monkeypatch.context() as patched:
        patched.setattr(patches, "_store", interrupted)
        assert clone.index(cli)[0] == 130
    assert "New or changed: 4 commits" in clone.index(cli)[1] and len(touches()) == 6


def test_a_colleague_can_take_the_one_file_and_update_it_from_an_older_clone(clone, cli, tmp_path, monkeypatch):
    older = Clone(tmp_path / "older.git")
    older.name("tags/v0.1.0")
    clone.merge(5, "Mend", 2, {POOL: MENDED})
    clone.name("tags/v0.2.0")
    clone.index(cli)
    mine = index_path(VLLM)
    monkeypatch.setenv("DIAGTOOLS_CACHE", str(tmp_path / "theirs #1?"))
    index_path(VLLM).parent.mkdir(parents=True)
    shutil.copy(mine, index_path(VLLM))
    assert str(tmp_path).encode() not in mine.read_bytes() and b"example.org" not in mine.read_bytes()
    assert older.index(cli)[0] == 0 and changes()[5].release == "0.2.0"


def test_with_no_clone_it_keeps_one_of_its_own(clone, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{clone.folder}.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", f"https://github.com/{REPOSITORY}.git")
    (tmp_path / "none.jsonl").touch()
    for number in (1, 2):
        clone.merge(number, "Edit", number)
        clone.name(f"tags/v0.2.{number}")
        assert cli("index", f"https://github.com/{REPOSITORY}/", "--from", tmp_path / "none.jsonl")[0] == 0
        assert changes()[number].release == f"0.2.{number}"


ONE = json.dumps(item(7, "Über", "text \ud800"))


@pytest.mark.parametrize("content", [f"{ONE}\n\n", f"\ufeff{ONE}\r\n", f"[{ONE}]", f"{ONE}\n{ONE}"])
def test_a_file_as_people_save_it(clone, cli, tmp_path, content):
    (tmp_path / "f").write_bytes(content.encode())
    assert (
        "0 merged and 0 open pull requests, 1 issues"
        in cli("index", "vllm", "--git", clone.folder, "--from", tmp_path / "f")[1]
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"{ONE}\n{{".encode(), "f:2 is not JSON"),
        (ONE.encode("utf-16"), "in UTF-8"),
        (b'{"number": 7, "title": "from gh", "createdAt": "2025-01-01T00:00:00Z"}', "`created_at`"),
        (json.dumps(item(7, "x", html_url="https://github.com/a/b/issues/7")).encode(), f"not from {REPOSITORY}"),
        (None, "no such file"),
    ],
)
def test_a_bad_file_names_its_fault(clone, cli, tmp_path, content, cause):
    if content:
        (tmp_path / "f").write_bytes(content)
    status, _, err = cli("index", "vllm", "--git", clone.folder, "--from", tmp_path / "f")
    assert status == 2 and cause in err


def test_a_wrong_repository_or_clone_is_refused(clone, cli, tmp_path):
    (tmp_path / "f").touch()
    clone.merge(1, "Edit", 1)
    clone.flush()
    subprocess.run(["git", "clone", "-q", "--depth", "1", clone.folder.as_uri(), tmp_path / "shallow"], check=True)
    untagged = Clone(tmp_path / "untagged.git")
    untagged.flush()
    for name, folder, cause in [
        ("torvalds/linux", clone.folder, "can be indexed"),
        ("sglang", clone.folder, "is not a clone of sgl-project/sglang"),
        ("vllm", tmp_path / "shallow", "shallow"),
        ("vllm", untagged.folder, "no tag"),
        ("vllm", tmp_path / "f", "not a folder"),
    ]:
        status, _, err = cli("index", name, "--git", folder, "--from", tmp_path / "f")
        assert status == 2 and cause in err
    assert not list(index_path(VLLM).parent.glob("*.sqlite"))


def test_a_busy_a_newer_or_a_damaged_index_is_left_alone(clone, cli):
    clone.index(cli)
    with FileLock(index_path(VLLM).with_suffix(".lock")):
        assert "another process" in clone.index(cli)[2]
    index = sqlite3.connect(index_path(VLLM))
    index.execute("PRAGMA user_version = 2")
    index.close()
    assert "upgrade it" in clone.index(cli)[2]
    index_path(VLLM).write_text("not a database, and long enough to be read")
    assert "cannot be used" in clone.index(cli)[2] and index_path(VLLM).read_text().startswith("not a")


@pytest.mark.parametrize(
    ("description", "issues"),
    [
        ("FIX #12", {12}),
        ("Resolves: [#12](https://github.com/a/b/issues/12)", {12}),
        ("This closes the issue a/b#12", {12}),
        ("<!-- Fixes #12 -->", set()),
        ("Related to #12; fixes a typo in #13", set()),
        ("Fixes https://github.com/c/d/issues/12", set()),
        ("This does not fix #12, and only partially fixes #13", set()),
    ],
)
def test_what_a_description_says_it_fixes(description, issues):
    assert issues_closed_by(description, "a/b") == issues


def test_what_is_open_is_kept_with_its_files_until_it_closes(clone, cli):
    waiting = {"state": "open", "pull_request": {"merged_at": None}}
    clone.name("heads/pr/7")
    clone.commit("Mend", 1, {POOL: MENDED}, branch="pr/7")
    clone.items = [item(5, "It fails", "All of it", state="open"), item(7, "Mend", "Fixes #5", **waiting)]
    clone.index(cli)
    with Indexes() as indexes:
        history = indexes.history(VLLM)
        assert (history.open_pulls[7].files, history.open_issues()[0][1]) == (POOL, "All of it")
        assert [(one.pull, one.claims) for one in history.mentions_of(5)] == [(7, True)]
    clone.items = [item(5, "It fails", day=1), item(7, "Mend", "Fixes #5", 1, pull_request={"merged_at": None})]
    clone.index(cli)
    with Indexes() as indexes:
        history = indexes.history(VLLM)
        assert (history.open_pulls, history.open_issues(), history.mentions_of(5)) == ({}, [], [])


def test_an_index_without_the_open_tables_is_searched_unchanged_and_gets_them_at_its_next_update(clone, cli):
    clone.items = [item(5, TITLE, "All of it", state="open")]
    clone.index(cli)
    with contextlib.closing(sqlite3.connect(index_path(VLLM))) as index:
        for table in ("open_issues", "open_pulls", "open_words", "mentions"):
            index.execute(f"DROP TABLE {table}")
    before = index_path(VLLM).read_bytes()
    assert diagtools.find_leads(diagtools.diagnose(REPORT)).searched and index_path(VLLM).read_bytes() == before
    clone.index(cli)
    assert [row.source for row in diagtools.triage_backlog("vllm").reports] == ["#5"]
