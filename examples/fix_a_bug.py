"""Fix a bug in a private Python repository, from a sandbox that never holds its token.

    GIT_TOKEN=... python fix_a_bug.py CHECKOUT https://USER@HOST/PATH FIX.patch [PACKAGE_HOST...]

The checkout's Dockerfile must give python3, pip and git. `python3 app.py` serves port 8000.
"""

import http.client
import os
import subprocess
import sys
import time
import uuid
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from space_api import Sandbox, build, call, delete_labelled, operate

PORT = 8000


def shell(sandbox: Sandbox, script: str, *arguments: str) -> None:
    if sandbox.run("sh", "-ec", script, "sh", *arguments, timeout="20m").code != 0:
        sys.exit(f"failed: {script}")


def test(sandbox: Sandbox) -> str:
    passed = sandbox.run("sh", "-c", "cd repo && python3 -m unittest").code == 0
    return "tests pass" if passed else "tests fail"


def preview(sandbox: Sandbox) -> str:
    """A person would open the exposure's `browser_url`."""
    exposure = call("POST", f"{sandbox.path}/ports/{PORT}/open")["exposure"]
    headers = {"Host": urlsplit(exposure["url"]).netloc, "X-Space-Preview-Token": exposure["token"]}
    for _ in range(120):
        address = urlsplit(os.environ["SPACE_API_URL"]).netloc
        with closing(http.client.HTTPConnection(address)) as connection:
            connection.request("GET", "/", headers=headers)
            if (reply := connection.getresponse()).status == 200:
                return reply.read().decode()
        time.sleep(1)
    sys.exit("the application never answered")


def fix(sandbox: Sandbox, url: str, patch: Path) -> None:
    # $GIT_TOKEN is a placeholder here. The gateway swaps it on the way to the git host.
    remote = urlsplit(url)
    place = remote.netloc.rpartition("@")[2] + remote.path
    shell(sandbox, 'git clone -q "https://$1:$GIT_TOKEN@$2" repo', remote.username or "git", place)
    shell(sandbox, "python3 -m pip install --quiet --user -r repo/requirements.txt")
    print("before:", test(sandbox), flush=True)

    sandbox.write("/tmp/fix.patch", patch.read_text())
    shell(sandbox, "cd repo && git apply /tmp/fix.patch")
    print("after:", test(sandbox), flush=True)
    sandbox.start("sh", "-c", "cd repo && exec python3 app.py")
    print("preview:", preview(sandbox), flush=True)

    operate("POST", f"{sandbox.path}:suspend")
    print("suspended; press Enter to wake it and push", flush=True)
    input()
    print("preview:", preview(sandbox))  # The same server, still running.
    author = "-c user.name=Agent -c user.email=agent@example.com"
    shell(
        sandbox,
        f"cd repo && git {author} commit -qam Fix && git push -q origin HEAD:refs/heads/fix",
    )
    print("pushed: fix")


def main(checkout: str, url: str, patch: str, *package_hosts: str) -> None:
    name = f"fix_{uuid.uuid4().hex}"
    git_host = str(urlsplit(url).hostname)
    build(name, subprocess.check_output(["git", "-C", checkout, "archive", "HEAD"]))
    call("PUT", f"/secrets/{name}", value=os.environ["GIT_TOKEN"], hosts=[git_host])
    try:
        allowed = [{"domain": each} for each in (git_host, *package_hosts)]
        sandbox = Sandbox.create(
            template=name,
            metadata={"job": name},
            network_policy={"egress": {"default_action": "deny", "allow": allowed}},
            secrets=[{"name": name, "env": "GIT_TOKEN"}],
        )
        fix(sandbox, url, Path(patch))
    finally:
        delete_labelled(f"job={name}")
        call("DELETE", f"/secrets/{name}")
        call("DELETE", f"/templates/{name}")


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
