"""Small git repositories that are made from a wheel, a GitHub on loopback that serves them, and a toy engine."""

import contextlib
import http.server
import json
import os
import re
import shutil
import subprocess
import threading
import time
import zipfile
from pathlib import Path

from diagtools.tasks.replay.run.observed import Observed

HOUR = 3600
MESSAGE = "the pool of blocks has no room for a scratch_page"
FILE = "vllm/pool.py"
REPORT = (
    "vllm serve -tp 4 --enforce-eager --max-num-seqs 8 --block-size 32\n"
    f'Traceback (most recent call last):\n  File "/env/site-packages/{FILE}", line 2, in take\n'
    f"    raise ValueError(\nValueError: {MESSAGE}\n"
)
PROBE = {"method": "POST", "path": "/", "sent": "{}", "origin": "probe"}
WORKS = "def take():\n    return 1\n"
FAILS = f"def take():\n    raise ValueError({MESSAGE!r})\n"


class Repository:
    """A checkout, whose commits are an hour apart."""

    def __init__(self, folder, time_of_the_first, files=None):
        self.folder, self.now = folder, time_of_the_first
        folder.mkdir(exist_ok=True)
        self.git("init", "--quiet", "--initial-branch=main")
        for name, value in {"uploadpack.allowFilter": "true", "uploadpack.allowAnySHA1InWant": "true"}.items():
            self.git("config", name, value)
        self.commit("Start", files)

    def git(self, *arguments):
        people = {"NAME": "Test", "EMAIL": "test@example.org", "DATE": f"{self.now} +0000"}
        variables = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in people.items()}
        command = ["git", "-C", self.folder, *arguments]
        return subprocess.run(command, env={**os.environ, **variables}, capture_output=True, check=True).stdout.decode()

    def write(self, files):
        for path, text in (files or {}).items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_text(text)

    def commit(self, message, files=None):
        self.now += HOUR
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.head

    def others(self, count):
        """Add commits that change the package and not the outcome."""
        for _ in range(count):
            self.commit(f"Tidy up (#{self.now // HOUR % 10000})", {"vllm/other.py": f"NOW = {self.now}\n"})

    def pull_request(self, number, title, files, base="main"):
        self.git("checkout", "--quiet", "--detach", base)
        head = self.commit(title, files)
        self.git("update-ref", f"refs/pull/{number}/head", head)
        self.git("checkout", "--quiet", "main")
        return head

    def merge(self, number, files):
        self.pull_request(number, "Work in progress", files)
        self.others(1)
        self.now += HOUR
        self.git("merge", "--no-ff", "--message", f"Merge pull request #{number} from a/b", f"refs/pull/{number}/head")
        return self.head

    def revert(self, commit):
        self.now += HOUR
        self.git("revert", "--no-edit", commit)
        return self.head

    @property
    def head(self):
        return self.git("rev-parse", "HEAD").strip()


def from_release(folder, copy):
    """Return a repository with a release's package and requirements, in which only a build's files are missing."""
    built = shutil.ignore_patterns("__pycache__", "_version.py", "vllm_flash_attn")
    shutil.copytree(copy.folder / "vllm", folder / "vllm", ignore=built)
    lines = [line for line in copy.requirement_lines if "extra ==" not in line]
    files = {"requirements/cuda.txt": "-r common.txt\n", "requirements/common.txt": "\n".join(lines)}
    return Repository(folder, int(copy.uploaded.timestamp()) - 500 * HOUR, files)


@contextlib.contextmanager
def github(repository, monkeypatch, answers=None):
    """Serve a repository as vLLM's, with git's own backend, and `answers` as the API. Yield the paths asked for."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            if self.path.startswith("/api/"):
                told = (answers or {}).get(self.path.removeprefix("/api/repos/vllm-project/vllm/"))
                return self.answer(200 if told else 404, json.dumps(told).encode(), "application/json")
            path, _, query = self.path.partition(".git")[2].partition("?")
            variables = {"GIT_PROJECT_ROOT": str(repository.folder), "GIT_HTTP_EXPORT_ALL": "1", "QUERY_STRING": query}
            variables |= {"PATH_INFO": f"/.git{path}", "REQUEST_METHOD": self.command, "PATH": os.environ["PATH"]}
            variables |= {"CONTENT_TYPE": self.headers.get("Content-Type", "")}
            for name in ("Git-Protocol", "Content-Encoding"):
                variables[f"HTTP_{name.upper().replace('-', '_')}"] = self.headers.get(name, "")
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            done = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True, check=False)
            head, _, content = done.stdout.partition(b"\r\n\r\n")
            return self.answer(200, content, re.search(r"Content-Type: (\S+)", head.decode())[1])

        do_POST = do_GET

        def answer(self, status, content, kind):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{address}/.insteadOf")
        monkeypatch.setenv("DIAGTOOLS_GITHUB_API", f"{address}/api")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        try:
            yield asked
        finally:
            server.shutdown()


def write_wheel(folder, name, version, files=None, requires=()):
    about = f"{name}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{about}/METADATA", "\n".join([*metadata, *(f"Requires-Dist: {one}" for one in requires)]))
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
        wheel.writestr(f"{about}/RECORD", "")
        for path, text in {f"{name.partition('_')[0]}/__init__.py": "", **(files or {})}.items():
            wheel.writestr(path, text)


class Toy:
    """In the place of the simulated engine: it calls `take` in a revision's own pool.py, and tells what happened."""

    def __init__(self):
        self.started, self.before_a_run = [], lambda: None

    def __call__(self, job, variables, environment, home, time_limit, stop):
        self.job = job
        self.before_a_run()
        self.started.append(environment)
        names = {"OPTIONS": job["options"], "PACKAGES": environment.packages, "PATH": environment.path}
        names["HAS_MODEL"] = (home / "models").is_dir()
        source = Path(environment.path[0], FILE).read_text()
        passed = [name for name in job["options"] if f"# no {name}" not in source]
        ignored = [f"--{name.replace('_', '-')}" for name in job["options"] if name not in passed]
        arguments = [f"--{name.replace('_', '-')}={job['options'][name]}" for name in passed]
        entries = [{"originals": [0], "passed": passed, "ignored": ignored, "arguments": arguments}]
        entries += [{"rank": 0, "stage": "model"}]
        entries += [{"entered": FILE}] if (job["changed_lines"] or {}).get(FILE) else []
        try:
            exec(source, names)
            names["take"]()
            entries += names.get("TOLD", [])
        except Exception as error:
            entries.append(self._raised(error))
        else:
            entries += [{"rank": 0, "stage": stage, "weight_bytes": 1} for stage in ("kv-cache", "request")]
            entries += self._exchanges(job["workload"], names.get("answer"))
        lines = [json.dumps({"rank": None, **entry}) for entry in entries]
        return Observed.from_json(json.dumps([lines, [FILE], "", 0.1, 0, {"model": 0.05}]).encode())

    def _exchanges(self, workload, answer):
        """pool.py's `answer` gets the body of each request, and returns that of the answer."""
        entries = []
        for number, request in enumerate([*workload["requests"], PROBE], 1):
            told = {"number": number, **request, "status": 200, "body": "{}"}
            try:
                if request is not PROBE:
                    told["body"] = json.dumps(answer(json.loads(request["sent"])))
            except Exception as error:
                told["status"] = 500
                entries.append(self._raised(error, number))
            entries.append({"exchange": told})
        return [*entries, {"is_finished": True}]

    def _raised(self, error, request=0):
        told = {"type": type(error).__name__, "message": str(error), "other_message": None, "causes": []}
        told |= {"frames": [[FILE, 2, "take", "raise ValueError("]], "fate": "failed", "warning": None}
        told |= {"ours": None, "doubt": None, "names": [], "tested_names": [], "request": request}
        return {"rank": 0, "error": {**told, "is_of_an_import": isinstance(error, ImportError)}}


def toy_project(tmp_path, monkeypatch, pool=WORKS):
    """Return a repository at release 0.26.0, and the toy. Wheels in `tmp_path` are the package index."""
    write_wheel(tmp_path, "vllm", "0.26.0", {FILE: pool, "vllm/_version.py": "BUILT = True"}, ["helper"])
    for name, version in [("helper", "1.0"), ("helper", "2.0"), ("stranger", "1.0")]:
        write_wheel(tmp_path, name, version)
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    files = {"vllm/__init__.py": "", FILE: pool, "requirements/cuda.txt": "helper\n"}
    repository = Repository(tmp_path / "upstream", int(time.time()) - 5000 * HOUR, files)
    repository.git("tag", "v0.26.0")
    return repository, use_a_toy(tmp_path, monkeypatch)


def use_a_toy(tmp_path, monkeypatch):
    """Put a toy in the place of the simulated engine in this process, and return it."""
    built = "diagtools.upstream.environment.release_environment"
    monkeypatch.setattr(f"{built}.shared_torch", lambda python, progress: tmp_path / "torch")
    monkeypatch.setattr(f"{built}.TORCH_REQUIREMENTS", ())
    monkeypatch.setattr("diagtools.upstream.environment.left_out.BROUGHT_IN", ())
    monkeypatch.setattr("diagtools.tasks.replay.replayer.run_child", toy := Toy())
    for module in ("replayer", "search.commit_search", "search.fix_search", "search.shrink"):
        monkeypatch.setattr(f"diagtools.tasks.replay.{module}.runs_at_once", lambda: 2)
    return toy


def report_on(commit, more=""):
    return f"vLLM Version: 0.26.1.dev3+g{commit[:9]}\n{more}{REPORT}"
