"""An issue's URL, against a server on loopback that answers as GitHub's docs describe."""

import contextlib
import gzip
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme
from support import ALL2ALL_ERROR, dump

from diagtools.ingest.read import attachments, github_client

URL, PATH = "https://github.com/org/repo/issues/7#top", "/repos/org/repo/issues/7"
TOKEN = "made-up-token"


@contextlib.contextmanager
def serving():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, self.headers.get("Authorization")))
            answers = server.answers.get(self.path, [(404, {}, {})])
            status, headers, body = answers.pop(0) if len(answers) > 1 else answers[0]
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.answers, server.url = [], {}, f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def api(monkeypatch):
    with serving() as server:
        monkeypatch.setattr(github_client, "API", server.url)
        monkeypatch.setattr(attachments, "_SITE", server.url)
        monkeypatch.setattr(time, "sleep", (slept := []).append)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("GH_TOKEN", TOKEN)
        for name in ("GITHUB_TOKEN", "DIAGTOOLS_GITHUB_API"):
            monkeypatch.delenv(name, raising=False)
        server.slept = slept
        yield server


def post(login, body, **more):
    return {"user": {"login": login, "type": "User"}, "body": body, **more}


def ok(body, **headers):
    return 200, headers, body


def test_an_issue_that_moved_with_two_pages_of_comments(api, cli):
    issue = post(
        "reporter",
        f"{ALL2ALL_ERROR}\n\n[log](https://github.com/user-attachments/files/1/a.log)",
        title="[Bug]: it fails",
        comments=3,
        comments_url=f"{api.url}/moved/comments",
    )
    api.answers = {
        PATH: [(301, {"Location": f"{api.url}/moved"}, {})],
        "/moved": [ok(issue)],
        "/moved/comments?per_page=100": [
            ok(
                [post("other", dump("0.12.0") + "vllm serve m -tp 8\nKeyError: 'mine'")],
                Link=f'<{api.url}/p2>; rel="next", <{api.url}/p2>; rel="last"',
            )
        ],
        "/p2": [ok([post("reporter", dump("0.11.0")), post("reporter", None)])],
    }
    result = json.loads(cli("triage", URL, "--json")[1])
    assert (result["root_error"]["source"], result["root_error"]["line"], result["status"]) == ("#7", 1, "known")
    assert (result["system"]["packages"]["vllm"], "tensor_parallel_size" in result["settings"]) == ("0.11.0", False)
    assert [other["system"]["packages"]["vllm"] for other in result["other_environments"]] == ["0.12.0"]
    assert any("Skipped the attached `a.log`" in warning and "404" in warning for warning in result["warnings"])
    assert [token for _, token in api.requests] == [*[f"Bearer {TOKEN}"] * 4, None]


def test_no_token_is_needed(api, cli, monkeypatch):
    monkeypatch.delenv("GH_TOKEN")
    api.answers = {PATH: [ok(post("reporter", None, title="It hangs", comments=0))]}
    assert (cli("triage", URL)[0], api.requests) == (0, [(PATH, None)])


@pytest.mark.parametrize("way", ["redirect", "link", "comments_url", "mirror"])
def test_the_token_goes_to_github_alone(api, cli, monkeypatch, way):
    with serving() as other:
        issue = post(
            "reporter", "text", comments=1, comments_url=f"{other.url if way == 'comments_url' else api.url}/c"
        )
        api.answers = {
            PATH: [(302, {"Location": other.url}, {}) if way == "redirect" else ok(issue)],
            "/c?per_page=100": [ok([], Link=f'<{other.url}/x>; rel="next"')],
        }
        if way == "mirror":
            monkeypatch.setenv("DIAGTOOLS_GITHUB_API", other.url)
        status, _, err = cli("triage", URL)
    assert (status, other.requests, TOKEN in err) == (2, [(PATH, None)] * (way == "mirror"), False)


@pytest.mark.parametrize(
    ("refusal", "waits"),
    [
        ((403, {"Retry-After": "7"}, {}), 7),
        ((429, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1"}, {}), 1),
        ((403, {}, {"message": "You have exceeded a secondary rate limit"}), 60),
    ],
)
def test_rate_limits_are_waited_out_for_a_minute_in_all(api, cli, refusal, waits):
    api.answers = {PATH: [refusal, ok(post("reporter", "text"))]}
    assert (cli("triage", URL)[0], api.slept) == (0, [waits])
    api.answers = {PATH: [refusal]}
    assert cli("triage", URL)[0] == 2 and 0 < sum(api.slept[1:]) <= 60


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (
            (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "99999999999"}, {}),
            "rate limit is reached: try again in",
        ),
        ((404, {}, {}), "no such issue"),
        ((401, {}, {}), "refuses the token"),
        ((403, {}, {}), "HTTP 403"),
        ((403, {}, {"message": "This organization\x1b forbids such tokens"}), "403: `This organization forbids such"),
        ((200, {}, b"<html>"), "not JSON"),
        (ok([]), "not an issue"),
        ((302, {"Location": PATH}, {}), "keeps redirecting"),
    ],
)
def test_a_refusal_names_its_cause(api, cli, answer, cause):
    api.answers = {PATH: [answer]}
    status, _, err = cli("triage", URL)
    assert (status, cause in err, api.slept) == (2, True, [])


@pytest.mark.parametrize("path", ["/org/repo", "/../../issues/1", "/org/repo/issues/1x"])
def test_any_other_url_is_not_fetched(api, cli, path):
    for url in (f"https://github.com{path}", f"{api.url}/org/repo/issues/7"):
        assert "only an issue's URL" in cli("triage", url)[2]
    assert api.requests == []


@pytest.mark.parametrize(("writer", "version"), [("reporter", "0.11.0"), ("other", None)])
def test_a_link_to_a_comment_gives_the_verdict_on_that_comment(api, cli, writer, version):
    issue = post("reporter", dump("0.11.0") + "KeyError: 'first'", title="t", comments=1, comments_url=f"{api.url}/c")
    api.answers = {PATH: [ok(issue)], "/c?per_page=100": [ok([post(writer, "ValueError: second", id=55)])]}
    result = json.loads(cli("triage", URL.replace("top", "issuecomment-55"), "--json")[1])
    assert (result["root_error"]["message"], result["system"]["packages"].get("vllm")) == ("second", version)
    status, _, err = cli("triage", URL.replace("top", "issuecomment-56"))
    assert (status, "deleted" in err) == (2, True)


def test_the_systems_certificates_count_and_a_bad_one_is_named(api, cli, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    plain_request = api.finish_request
    api.finish_request = lambda socket, peer: plain_request(context.wrap_socket(socket, server_side=True), peer)
    api.handle_error, api.answers = lambda *request: None, {PATH: [ok(post("reporter", "text"))]}
    monkeypatch.setattr(github_client, "API", api.url.replace("http:", "https:"))
    assert "certificate is not trusted" in cli("triage", URL)[2]
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert cli("triage", URL)[0] == 0


def attached(number, name):
    return f"[{name}](https://github.com/user-attachments/files/{number}/{name})"


def test_the_reporters_attached_log_is_read_and_a_strangers_is_not(api, cli):
    thread = {"comments": 1, "comments_url": f"{api.url}/comments"}
    api.answers = {
        PATH: [ok(post("reporter", f"It dies: {attached(1, 'server.log.gz')}.", title="[Bug]: it fails", **thread))],
        "/comments?per_page=100": [ok([post("other", attached(2, "mine.log"))])],
        "/user-attachments/files/1/server.log.gz": [(302, {"Location": "/stored/1"}, b"")],
        "/stored/1": [ok(gzip.compress(ALL2ALL_ERROR.encode()))],
    }
    result = json.loads(cli("triage", URL, "--json")[1])
    assert (result["root_error"]["source"], result["status"]) == ("server.log.gz", "known")
    assert [(path, token) for path, token in api.requests[2:]] == [
        ("/user-attachments/files/1/server.log.gz", None),
        ("/stored/1", None),
    ]


def test_an_attachment_that_leads_elsewhere_or_is_too_large_costs_only_itself(api, cli, monkeypatch):
    monkeypatch.setattr(attachments, "_LARGEST", 100)
    body = " ".join([ALL2ALL_ERROR, "\n", *(attached(number, f"{number}.log") for number in range(7))])
    with serving() as elsewhere:
        api.answers = {
            PATH: [ok(post("reporter", body, title="[Bug]: it fails"))],
            "/user-attachments/files/0/0.log": [(302, {"Location": f"{elsewhere.url}/x"}, b"")],
            "/user-attachments/files/1/1.log": [ok(b"x" * 101)],
        }
        result = json.loads(cli("triage", URL, "--json")[1])
    notes = " ".join(result["warnings"])
    assert result["status"] == "known" and not elsewhere.requests and len(api.requests) == 6
    assert "leads away from GitHub" in notes and "it is over" in notes and "only the first 5" in notes
