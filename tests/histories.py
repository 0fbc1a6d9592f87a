"""A made-up history of vLLM: a git folder, and its issues and pull requests as GitHub lists them."""

import json
import subprocess
from datetime import datetime, timedelta, timezone

REPOSITORY = "vllm-project/vllm"
POOL = "vllm/core/pool.py"
BROKEN = """class Pool:
    def take(self, count):
        wanted = count // self.block_size
        return self.free_blocks.pop(wanted)

    def size(self):
        return len(self.free_blocks)
"""
MENDED = BROKEN.replace("self.free_blocks.pop(wanted)", "self.refilled().pop(wanted)")
TITLE = "[Bug]: Mamba pool runs dry with chunked prefill"
BODY = """With Jamba and chunked prefill the mamba pool dies after some requests.

vllm==0.2.0

```
2025-01-21 10:00:00 Traceback (most recent call last):
2025-01-21 10:00:00   File "/venv/site-packages/vllm/core/pool.py", line 4, in take
2025-01-21 10:00:00     return self.free_blocks.pop(wanted)
2025-01-21 10:00:00 IndexError: pop from an exhausted deque
```
"""
REPORT = f"{TITLE}\n\n{BODY}"
FIX = "Fix mamba pool running dry under chunked prefill"
DESCRIPTION = "With Jamba, chunked prefill raised `IndexError: pop from an exhausted deque`. The pool is now refilled."


def stamp(day, seconds=0):
    """Return GitHub's form of a time that is counted from the start of 2025."""
    time = datetime(2025, 1, 1, tzinfo=timezone.utc) + timedelta(days=day, seconds=seconds)
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


def item(number, title, body="", day=0, merged=False, **more):
    """Return an issue or, with `merged`, a pull request."""
    times = {"created_at": stamp(day), "updated_at": stamp(day)}
    pull = {"pull_request": {"merged_at": stamp(day)}} if merged else {}
    return {"number": number, "title": title, "body": body, "state": "closed", **times, **pull, **more}


class Clone:
    """A bare git folder to which a test adds commits."""

    def __init__(self, folder):
        self.folder, self.items = folder, []
        subprocess.run(["git", "init", "--quiet", "--bare", folder], check=True)
        self.git("symbolic-ref", "HEAD", "refs/heads/main")
        self._waiting, self._branches = [], set()
        self.commit("Start", 0, {"vllm/__init__.py": "", POOL: BROKEN})

    def git(self, *arguments, given=""):
        """Run git there, and return what it prints."""
        done = subprocess.run(
            ["git", "-C", self.folder, *arguments], input=given.encode(), capture_output=True, check=True
        )
        return done.stdout.decode().strip()

    def commit(self, message, day, files=None, branch="main", written=None):
        """Add a commit. It is written by `flush`."""
        start = 1_735_689_600
        people = [f"{role} Test <test@example.org> {start + int(at * 86400)} +0000" for role, at in
                  (("author", day if written is None else written), ("committer", day))]  # fmt: skip
        lines = [f"commit refs/heads/{branch}", *people, _data(message)]
        if branch not in self._branches and self.git("for-each-ref", f"refs/heads/{branch}"):
            lines.append(f"from refs/heads/{branch}^0")
        self._branches.add(branch)
        lines += [f"M 644 inline {path}\n{_data(text)}" for path, text in (files or {}).items()]
        self._waiting.append("\n".join(lines))

    def merge(self, number, title, day, files=None, body=""):
        """Add a pull request, and its commit."""
        self.commit(f"{title} (#{number})", day, files)
        self.items.append(item(number, title, body, day, merged=True))

    def flush(self):
        """Write the commits that wait, and return the last of the main branch."""
        self.git("fast-import", "--quiet", given="".join(f"{commit}\n" for commit in self._waiting))
        self._waiting, self._branches = [], set()
        return self.git("rev-parse", "main")

    def name(self, reference, at="main"):
        """Make a tag, such as `tags/v1.0`, or a branch."""
        self.flush()
        self.git("update-ref", f"refs/{reference}", at)

    def index(self, cli):
        """Run `diagtools index` on it, and return the status and both outputs."""
        self.flush()
        export = self.folder.with_name("items.jsonl")
        export.write_text("".join(f"{json.dumps(one)}\n" for one in self.items))
        return cli("index", REPOSITORY, "--git", self.folder, "--from", export)


def _data(text):
    return f"data {len(text.encode())}\n{text}"


def busy_project(folder):
    """Return a clone at release 0.2.0. It has enough unrelated changes and issues for a word to be rare."""
    clone = Clone(folder)
    for number in range(1, 301):
        files = {f"vllm/models/m{number}.py": f"def layer{number}():\n    return {number}\n"}
        clone.merge(number, f"Add model m{number}", number / 20, files, f"This adds m{number}, with tests and docs.")
        clone.items.append(item(1000 + number, f"Support m{number}", f"Please support m{number}. Thank you.", 1))
    clone.name("tags/v0.2.0")
    return clone
