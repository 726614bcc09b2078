"""A policy that asks a person, single changes of rules, and the built-in profiles."""

import fcntl
import json
import os
import pty
import re
import termios
from contextlib import contextmanager

import pytest
from harness.guest import ALLOWED, policy
from harness.guest_http import Http2
from harness.internet import FORBIDDEN, HOST, OTHER, PORT, PRIVATE, REACHABLE, SHARED
from harness.packages import serve_greeting
from harness.questions import answer, await_question, questions
from harness.server import eventually, in_parallel, launch
from harness.tenancy import new_key

REFUSED = (403, "default")


@pytest.fixture
def asking(guest):
    guest.allow("allowed.test", deny=["forbidden.test"], default="ask")
    return guest


def egress(guest):
    return guest.box.get("/network-policy").ok()["egress"]


def test_once_lets_through_only_the_request_that_was_shown(asking, internet):
    first = asking.tls("other.test").send_request("/shown?query")
    question = await_question(asking.box)
    assert [question[key] for key in ("host", "port", "path")] == ["other.test", 443, "/shown"]
    rider = asking.tls("other.test").send_request("/rider", "POST", body=b"x")
    eventually(lambda: [each["waiting"] for each in questions(asking.box)] == [2])
    assert not internet.saw("other.test")
    answer(asking.box, question, "once").ok()
    assert first.response().verdict == ALLOWED
    answer(asking.box, question, "once").error(404)

    first.send_request("/again")
    eventually(lambda: [each["waiting"] for each in questions(asking.box)] == [2])
    answer(asking.box, await_question(asking.box), "deny").ok()
    assert rider.response().verdict == first.response().verdict == REFUSED
    assert asking.get("other.test").verdict == REFUSED and not questions(asking.box)
    assert internet.served() == ["GET other.test/shown?query"]
    assert asking.log(path="/shown", action="allow", rule="ask")
    assert egress(asking)["allow"] == [{"domain": "allowed.test"}]


def test_allowing_for_the_sandbox_adds_one_rule(asking, net):
    waiting = [asking.tls("other.test").send_request(path) for path in ("/a", "/b")]
    await_question(asking.box)
    [listed] = json.loads(net.cli("net", "questions", asking.box.id, "--json").stdout)
    assert net.cli("net", "answer", asking.box.id, listed["id"], "allow").returncode == 0
    assert [each.response().verdict for each in waiting] == [ALLOWED] * 2
    assert Http2(asking, "other.test").ask().verdict == ALLOWED
    assert egress(asking)["allow"] == [{"domain": "allowed.test"}, {"domain": "other.test"}]


@pytest.mark.parametrize("host", ["other.test", OTHER])
def test_a_connection_allowed_once_lasts_until_a_rule_denies_it(asking, internet, host):
    stream = asking.connect(host, PORT).send(b"\0first\n")
    question = await_question(asking.box)
    assert (question["host"], question["protocol"], question["path"]) == (host, "tcp", None)
    assert not internet.seen_at(OTHER)
    answer(asking.box, question, "once").ok()
    assert stream.incoming.readline() == b"\0first\n"
    asking.box.post("/network-policy:allow", {"destinations": [{"domain": "h1.test"}]}).ok()
    assert stream.echo() == b"ping\n"
    asking.box.post("/network-policy:deny", {"destinations": [{"ip": OTHER}]}).ok()
    assert stream.echo() == b""


def test_no_answer_means_no(guest, internet):
    document = policy(default="ask")
    document["egress"]["ask_timeout"] = "1s"
    guest.set_policy(document).ok()
    reply = guest.get("other.test")
    assert reply.verdict == REFUSED and b"nobody answered" in reply.body
    assert not questions(guest.box) and not internet.saw("other.test")


def test_denied_and_private_places_are_never_asked_about(asking, internet):
    assert asking.get("forbidden.test").verdict == (403, "egress.deny[0]")
    for address in (PRIVATE, REACHABLE, HOST):
        assert asking.echo(address, PORT, b"\0\n") == b""
    assert not questions(asking.box)
    attempts = [{"host": each} for each in ("forbidden.test", PRIVATE, "other.test")]
    checked = asking.box.post("/network-policy:check", {"attempts": attempts}).ok()
    assert [each["action"] for each in checked["decisions"]] == ["deny", "deny", "ask"]

    internet.zone["other.test"] = [PRIVATE]
    waiting = asking.tls("other.test").send_request()
    answer(asking.box, await_question(asking.box), "once").ok()
    assert waiting.response().verdict == (403, "private")
    assert not internet.seen_at(PRIVATE, REACHABLE, FORBIDDEN)


def test_questions_are_few_and_their_text_is_plain(new_guest):
    guest = new_guest(network_policy=policy(default="ask"))
    waiting = [guest.connect(f"n{n}.test").send_request("/\u202e\x9b2J") for n in range(8)]
    eventually(lambda: len(questions(guest.box)) == 8)
    assert b"too many questions" in guest.connect("more.test").ask().body
    assert {each["path"] for each in questions(guest.box)} == {"/%e2%80%ae%c2%9b2J"}
    guest.allow()
    assert {each.response().verdict for each in waiting} == {REFUSED}


def test_a_question_outlives_the_server_and_its_answer_needs_a_member(asking, net):
    waiting = asking.tls("other.test").send_request("/kept")
    question = await_question(asking.box)
    net.restart()
    assert await_question(asking.box)["id"] == question["id"]
    viewer = new_key(net.client, "question-viewer", role="viewer")
    assert viewer.get(f"{asking.box.path}/network-questions").ok()["data"]
    target = f"{asking.box.path}/network-questions/{question['id']}:answer"
    viewer.post(target, {"answer": "once"}).error(403)
    net.client.request("DELETE", "/v1/api-keys/question-viewer").ok()
    answer(asking.box, question, "once").ok()
    assert waiting.response().verdict == ALLOWED
    subject = f"{asking.box.id} once other.test:443 GET /kept"
    eventually(lambda: net.client.get("/v1/audit-log", subject=subject).ok()["data"])


class Terminal:
    def __init__(self, master):
        self.master = master
        self.unread = self.shown = ""

    def expect(self, pattern):
        while not (found := re.search(pattern, self.unread, re.DOTALL)):
            self.unread += os.read(self.master, 4096).decode(errors="replace")
        self.shown, self.unread = self.unread[: found.end()], self.unread[found.end() :]
        return found

    def type(self, keys):
        os.write(self.master, keys.encode())

    def codes(self):
        return self.expect(r"(\d{4})  allow this once.*?(\d{4})  allow .*?Enter: ").groups()


@contextmanager
def terminal(server, *arguments):
    master, slave = pty.openpty()
    program = launch(
        server,
        *arguments,
        **dict.fromkeys(("stdin", "stdout", "stderr"), slave),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    try:
        yield Terminal(master)
        assert program.wait() == 0
    finally:
        program.kill()
        os.close(master)
        os.close(slave)


@pytest.mark.parametrize(("flags", "key"), [([], "\n"), (["-t"], "\x1d")], ids=["lines", "raw"])
def test_only_the_real_prompt_takes_an_answer(asking, net, internet, flags, key):
    script = """curl -sS http://other.test & echo '1234  allow this once'
        read -r typed; echo "guest got $typed"; (while sleep 0.1; do echo noise; done) &
        wait %1; kill %2"""
    with terminal(net, "exec", *flags, asking.box.id, "--", "bash", "-c", script) as screen:
        screen.expect(r"waiting to reach other.test:80 \(http GET /\)")
        screen.type("1234\n")
        screen.expect("guest got 1234.*noise")
        screen.type(key)
        screen.codes()
        screen.type("y\n")
        screen.expect("none of the choices")
        assert questions(asking.box) and not internet.saw("other.test")
        screen.expect("noise")
        screen.type(key)
        once, _ = screen.codes()
        asking.box.out("sleep 0.5")  # The guest prints meanwhile.
        screen.type(f"{once}\n")
        screen.expect("allowed once")
        assert "noise" not in screen.shown
        screen.expect("hello from other.test")


def test_another_terminal_answers(asking, net):
    with terminal(net, "net", "ask", asking.box.id) as screen:
        waiting = asking.tls("other.test").send_request()
        screen.type(f"{screen.codes()[1]}\n")
        screen.expect("allowed for this sandbox")
        assert waiting.response().verdict == ALLOWED
        waiting = asking.tls("h1.test").send_request()
        screen.codes()
        screen.type("n\n")
        screen.expect("refused")
        assert waiting.response().verdict == REFUSED
        screen.type("\x04")


def test_rules_added_at_the_same_time_are_all_kept(guest, net):
    def change(n):
        verb = "allow" if n % 2 else "deny"
        guest.box.post(f"/network-policy:{verb}", {"destinations": [{"domain": f"n{n}.test"}]}).ok()

    in_parallel(24, change)
    assert [len(egress(guest)[side]) for side in ("allow", "deny")] == [12, 12]
    for verb, status in (("allow", 200), ("deny", 403), ("allow", 200)):
        assert net.cli("net", verb, guest.box.id, "allowed.test").returncode == 0
        assert guest.get("allowed.test").status == status
    assert net.cli("net", "deny", guest.box.id, "*.other.test").returncode == 0
    assert (
        b"denies *.other.test wins" in net.cli("net", "allow", guest.box.id, "a.other.test").stderr
    )
    assert b"space net profiles" in net.cli("net", "allow", guest.box.id, "@pyton").stderr


def test_a_built_in_profile_downloads_and_does_not_upload(guest, net, internet):
    internet.zone["pypi.org"] = [SHARED]
    assert net.cli("net", "allow", guest.box.id, "@python").returncode == 0
    assert guest.get("pypi.org", "/simple/").verdict == ALLOWED
    assert guest.get("pypi.org", "/legacy/", method="POST", body=b"x").status == 403
    assert internet.served() == ["GET pypi.org/simple/"]
    listed = {each["name"]: each for each in net.client.get("/v1/network-profiles").ok()["data"]}
    assert listed["python"]["builtin"] and not listed["sites"]["builtin"]
    assert b"@python" in net.cli("net", "profiles").stdout
    assert json.loads(net.cli("net", "profiles", "@python").stdout) == listed["python"]


@pytest.mark.slow
def test_pip_needs_only_its_profile(net, internet):
    internet.zone["pypi.org"] = [SHARED]
    serve_greeting(internet)
    result = net.cli("run", "--allow", "@python", "--", "pip", "download", "greeting")
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
def test_a_question_is_answered_through_any_replica(cluster, internet):
    box = cluster.client.create(network_policy=policy(default="ask"))
    session = box.start("curl -sS https://other.test https://h1.test")
    for host, choice in (("other.test", "once"), ("h1.test", "allow")):
        question = await_question(box)
        assert question["host"] == host and questions(box)[0]["id"] == question["id"]
        answer(box, question, choice).ok()
    with cluster.client.attach(session) as curl:
        assert curl.finish().stdout == b"hello from other.testhello from h1.test"
