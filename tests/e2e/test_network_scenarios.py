"""Everyday jobs, with the clients that a guest has."""

import asyncio
import hashlib
import json
import random

import pytest
from harness.git_server import git
from harness.guest import policy
from harness.network import SECRET
from harness.packages import serve_greeting


def test_git_clones_and_pushes_with_a_secret(holder, net, repository):
    repository.with_name("password").write_text(holder.value)
    holder.allow("allowed.test")
    data = random.Random(1).randbytes(20 << 20)
    holder.box.put("/tmp/large", data).ok()
    wrong = holder.box.run("git ls-remote https://user:wrong@allowed.test/git/repo")
    assert b"Authentication failed" in wrong.stderr

    script = f"""set -e
        git clone -q -c core.compression=0 -c core.bigFileThreshold=1m \
          "https://user:${SECRET}@allowed.test/git/repo" /tmp/clone
        cd /tmp/clone && cat README && mv /tmp/large . && git add large
        git -c user.name=T -c user.email=t@example.com commit -qm Large
        git push -q origin HEAD:large
        git remote get-url origin && rm -rf /tmp/clone"""
    first, remote = holder.box.out(script).splitlines()

    assert (first, remote) == ("first", f"https://user:{holder.placeholder}@allowed.test/git/repo")
    pushed = git("show", "large:large", cwd=repository)
    assert hashlib.sha256(pushed).digest() == hashlib.sha256(data).digest()
    pushes = holder.log(path="/git/repo/git-receive-pack", secrets=[SECRET])
    assert sum(each["bytes_sent"] for each in pushes) > len(data)


URL = "https://allowed.test"
FIRST_COMMANDS = {
    "curl": (f"curl -sS {URL}/", "hello from allowed.test"),
    "git": (f"git ls-remote {URL}/git/repo", "refs/heads/main"),
    "pip": (
        f"pip download --disable-pip-version-check --retries 0 -i {URL}/simple greeting",
        "Successfully downloaded greeting",
    ),
    "npm": (
        f"npm view --no-update-notifier --fetch-retries 0 --registry {URL}/npm greeting version",
        "1.2.3",
    ),
    "node": (
        f"""node -e 'require("https").get("{URL}/", reply => reply.pipe(process.stdout))'""",
        "hello from allowed.test",
    ),
    # Python 3.13 verifies strictly.
    "python": (
        f"""python3 -c 'import urllib.request as u; print(u.urlopen("{URL}/").read())'""",
        "hello from allowed.test",
    ),
}


@pytest.mark.parametrize("program", FIRST_COMMANDS)
def test_the_first_command_verifies_with_no_set_up(net, internet, repository, program):
    serve_greeting(internet)

    @internet.route("/npm/greeting")
    async def package(request):
        version = {"name": "greeting", "version": "1.2.3"}
        described = {**version, "dist-tags": {"latest": "1.2.3"}, "versions": {"1.2.3": version}}
        headers = {"content-type": "application/json"}
        await request.respond(json.dumps(described).encode(), headers=headers)

    command, expected = FIRST_COMMANDS[program]
    box = net.client.create(network_policy=policy("allowed.test"))
    assert expected in box.out(command)
    assert "https" in {each["protocol"] for each in box.get("/network-log").ok()["data"]}
    box.delete()


def test_the_environment_posted_in_a_body_is_delivered_as_typed(holder, internet):
    holder.allow("allowed.test")
    body = json.dumps({"env": holder.box.out(["env"])})
    assert holder.placeholder in body
    holder.curl("--json", body, "-H", f"Authorization: Bearer {holder.placeholder}", URL)
    [request] = internet.requests
    assert request.headers["authorization"] == f"Bearer {holder.value}"
    assert request.body == body.encode()


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_redirect_to_an_unlisted_host_is_refused_with_the_reason(guest, internet, scheme):
    @internet.route("/away")
    async def away(request):
        await request.respond(status=302, headers={"location": f"{scheme}://forbidden.test/there"})

    guest.allow("allowed.test")
    written = "\n%{response_code} %header{x-space-rule}"
    *text, result = guest.curl("-L", "-w", written, f"{URL}/away").splitlines()
    assert result == "403 default"
    assert "forbidden.test" in text[0] and "default" in text[0]
    assert guest.log(host="forbidden.test", path="/there", action="deny", rule="default")
    assert internet.served() == ["GET allowed.test/away"]
    assert not internet.saw("forbidden.test")


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
@pytest.mark.parametrize("with_secret", [False, True], ids=["plain", "redacted"])
def test_each_event_of_a_stream_arrives_as_it_is_sent(request, internet, version, with_secret):
    """The server sends an event only once the guest has printed the one before."""
    guest = request.getfixturevalue("holder" if with_secret else "guest")
    printed = asyncio.Semaphore(0)

    @internet.route("/events")
    async def events(request):
        await request.start(headers={"content-type": "text/event-stream"})
        for number in range(5):
            await request.write(b"data: %d\n\n" % number)
            await printed.acquire()
        await request.end()

    guest.allow("allowed.test")
    script = f'curl -sSN {version} -H "Authorization: Bearer ${{{SECRET}-none}}" {URL}/events'
    with guest.server.client.attach(guest.box.start(script)) as curl:
        for number in range(5):
            curl.expect(b"data: %d\n\n" % number)
            internet.loop.call_soon_threadsafe(printed.release)
        assert curl.finish().exit["exit_code"] == 0
