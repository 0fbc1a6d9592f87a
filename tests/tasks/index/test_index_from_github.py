"""`diagtools index` against a server on loopback that lists issues as GitHub's docs describe."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from histories import REPOSITORY, Clone, item, stamp

from diagtools.ingest.read import github_client


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        github, address = self.server, urlsplit(self.path)
        query = {"state": "open", "sort": "created", "direction": "desc", "per_page": 30, "page": 1, "since": ""}
        query |= dict(parse_qsl(address.query))
        github.requests.append(query)
        if refusal := github.before_answer(len(github.requests)):
            return self.reply(*refusal, {"message": "API rate limit exceeded"})
        if address.path != f"/repos/{REPOSITORY}/issues":
            return self.reply(404, {}, {})
        size, page = min(int(query["per_page"]), 100), int(query["page"])
        if page > 3:  # GitHub does so at 100
            return self.reply(422, {}, {"message": "Pagination with the page parameter is not supported"})
        listed = [
            one
            for one in github.items
            if query["state"] in ("all", one["state"]) and one["updated_at"] > query["since"]
        ]
        listed.sort(key=lambda one: one[f"{query['sort']}_at"], reverse=query["direction"] == "desc")
        following = f'<{github.url}{address.path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        return self.reply(200, {"link": following} if listed[page * size :] else {}, listed[(page - 1) * size :][:size])

    def reply(self, status, headers, body):
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def github(offline, monkeypatch, tmp_path, cli):
    server = HTTPServer(("127.0.0.1", 0), Handler)
    vars(server).update(requests=[], slept=[], before_answer=lambda count: None)
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.items = [item(number, f"Issue {number}", updated_at=stamp(1, number)) for number in range(1, 551)]
    monkeypatch.setattr(github_client, "API", server.url)
    monkeypatch.setattr(time, "sleep", server.slept.append)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    for name in ("GH_TOKEN", "GITHUB_TOKEN", "DIAGTOOLS_GITHUB_API"):
        monkeypatch.delenv(name, raising=False)
    clone = Clone(tmp_path / "clone.git")
    clone.name("tags/v0.1.0")
    server.index = lambda: cli("index", REPOSITORY, "--git", clone.folder)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def limit_reached(seconds):
    return 403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + seconds)}


def test_all_pages_are_read_and_an_update_asks_only_for_what_is_newer(github):
    status, out, _ = github.index()
    assert status == 0 and "550 issues" in out and len(github.requests) == 6
    github.items[0] |= {"title": "Edited", "updated_at": stamp(9)}
    assert "and 1 issues and pull requests" in github.index()[1] and len(github.requests) == 7


def test_nothing_is_lost_if_many_share_a_second_or_one_is_updated_meanwhile(github):
    for one in github.items[50:300]:
        one["updated_at"] = stamp(1, 51)
    github.before_answer = lambda count: github.items[count].update(updated_at=stamp(9, count))
    assert "550 issues" in github.index()[1]


def test_without_a_token_it_stops_at_the_limit_and_goes_on_the_next_time(github):
    github.before_answer = lambda count: count == 3 and limit_reached(1800)
    status, out, err = github.index()
    assert status == 1 and "1 commits" in out and "199 issues" in out and "GH_TOKEN" in err and not github.slept
    status, out, _ = github.index()
    assert status == 0 and "550 issues" in out and "and 351 issues" in out and len(github.requests) == 7


def test_with_a_token_it_waits_as_long_as_github_asks(github, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "made-up-token")
    refusals = {2: limit_reached(1800), 4: (429, {"retry-after": "7"}), 6: (403, {})}
    github.before_answer = refusals.get
    assert github.index()[0] == 0 and 1790 < github.slept[0] <= 1801 and github.slept[1:] == [7, 60]


def test_git_alone_is_kept_if_github_fails(github):
    github.before_answer = lambda count: (502, {})
    status, out, err = github.index()
    assert status == 1 and "1 commits" in out and "HTTP 502" in err
