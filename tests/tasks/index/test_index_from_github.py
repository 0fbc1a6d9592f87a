"""`diagtools index` against a server on loopback that lists issues as GitHub's docs describe."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from histories import REPOSITORY, Clone, item, stamp

from diagtools.engines.vllm import VLLM
from diagtools.ingest.read import github_client
from diagtools.upstream.tracker.index_file import index_path, opened, remember


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        github, address = self.server, urlsplit(self.path)
        query = {"state": "open", "sort": "created", "per_page": 30, "since": "", "after": ""}
        query |= dict(parse_qsl(address.query))
        github.requests.append(query)
        refusal = github.before_answer(len(github.requests))
        if refusal == "hang up":
            return None
        if refusal:
            return self.reply(*refusal, {"message": "API rate limit exceeded"})
        if address.path != f"/repos/{REPOSITORY}/issues" or query.get("direction") != "asc":
            return self.reply(404, {}, {})

        def cursor(one):
            return f"{one.get('listed_at') or one[query['sort'] + '_at']} {one['number']:09}"

        listed = [one for one in github.items if query["state"] in ("all", one["state"])]
        listed = sorted((one for one in listed if cursor(one) > max(query["since"], query["after"])), key=cursor)
        page = listed[: min(int(query["per_page"]), 100)]
        if len(page) == len(listed):
            return self.reply(200, {}, page)
        following = urlencode(github.next_query(query | {"after": cursor(page[-1])}))
        return self.reply(200, {"link": f'<{github.url}{address.path}?{following}>; rel="next"'}, page)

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
    vars(server).update(requests=[], slept=[], before_answer=lambda count: None, next_query=dict)
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.items = [item(number, f"Issue {number}", updated_at=stamp(number / 10)) for number in range(1, 551)]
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
    github.items[0] |= {"title": "Edited", "updated_at": stamp(90)}
    assert "and 1 issues and pull requests" in github.index()[1] and len(github.requests) == 7


def test_nothing_is_lost_if_many_share_a_second_or_one_is_updated_meanwhile(github):
    for one in github.items[50:300]:
        one["updated_at"] = stamp(5.1)
    github.before_answer = lambda count: github.items[count].update(updated_at=stamp(90, count))
    assert "550 issues" in github.index()[1]


def test_without_a_token_it_stops_at_the_limit_and_goes_on_the_next_time(github):
    github.before_answer = lambda count: count == 3 and limit_reached(1800)
    status, out, err = github.index()
    assert status == 1 and "1 commits" in out and "200 issues" in out and "GH_TOKEN" in err and not github.slept
    status, out, _ = github.index()
    assert status == 0 and "550 issues" in out and "and 350 issues" in out and len(github.requests) == 8


def test_with_a_token_it_waits_as_long_as_github_asks(github, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "made-up-token")
    refusals = {2: limit_reached(1800), 4: (429, {"retry-after": "7"}), 6: (403, {})}
    github.before_answer = refusals.get
    assert github.index()[0] == 0 and 1790 < github.slept[0] <= 1801 and github.slept[1:] == [7, 60]


def test_git_alone_is_kept_if_github_fails(github):
    github.before_answer = lambda count: (502, {})
    status, out, err = github.index()
    assert status == 1 and "1 commits" in out and "HTTP 502" in err and github.slept == [1, 2, 4, 8, 16]


@pytest.mark.parametrize("is_stopped", [False, True])
def test_an_item_that_is_out_of_order_at_the_end_of_a_page_hides_nothing(github, is_stopped):
    github.items[99] |= {"listed_at": github.items[99]["updated_at"], "updated_at": stamp(30)}
    if is_stopped:
        github.before_answer = lambda count: count == 2 and limit_reached(1800)
        assert github.index()[0] == 1
    assert "550 issues" in github.index()[1]


def test_an_index_that_may_have_gaps_is_read_from_the_start_once(github):
    index_path(VLLM).parent.mkdir(parents=True)
    with opened(VLLM, to_write=True) as index:
        remember(index, "github_since", int(time.time()))
        index.commit()
    assert "550 issues" in github.index()[1] and github.index()[0] == 0 and len(github.requests) == 7


@pytest.mark.parametrize(
    ("fault", "waits"), [((502, {}), [1, 2, 4]), ("hang up", [1, 2, 4]), ((403, {}), [60, 120, 240])]
)
def test_a_passing_fault_is_waited_out_for_longer_each_time(github, fault, waits):
    github.before_answer = lambda count: count in (2, 3, 4, 7) and fault
    status, out, _ = github.index()
    assert (status, "550 issues" in out, github.slept) == (0, True, [*waits, waits[0]])


@pytest.mark.parametrize("has_a_new_address", [False, True])
def test_a_next_link_that_repeats_its_page_ends_the_run(github, has_a_new_address):
    github.next_query = lambda query: query | {"after": "", "page": len(github.requests) * has_a_new_address}
    github.before_answer = lambda count: count > 20 and (401, {})
    status, out, err = github.index()
    assert (status, "100 issues" in out, "was read already" in err) == (1, True, True)
