"""A repository that git's own backend serves."""

import asyncio
import base64
import os
import subprocess


def git(*arguments, **options):
    settings = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", *settings, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, **options).stdout


def serve_repository(internet, tmp_path):
    """Served at /git/repo. If the file `password` exists beside it, clients must send that."""
    path = tmp_path / "repo"
    git("init", "-b", "main", path)
    (path / "README").write_text("first\n")
    git("add", "README", cwd=path)
    git("commit", "-m", "First", cwd=path)

    @internet.route("/git/")
    async def backend(request):
        body = await request.read_body()
        password = path.with_name("password")
        if password.exists():
            wanted = "Basic " + base64.b64encode(b"user:" + password.read_bytes()).decode()
            if request.headers.get("authorization") != wanted:
                await request.respond(status=401, headers={"www-authenticate": 'Basic realm="r"'})
                return
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": tmp_path,
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
            "REMOTE_USER": "user",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path.removeprefix("/git"),
            "QUERY_STRING": request.target.partition("?")[2],
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        }
        output = await asyncio.to_thread(git, "http-backend", input=body, env=env)
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ") for line in head.decode().lower().splitlines())
        await request.respond(content, int(headers.pop("status", "200").split()[0]), headers)

    return path
