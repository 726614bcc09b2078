"""Pulling from registries, and logging in to them with placeholders."""

import base64
import json
import re
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from .job import JOB, Failure, Outcome, Request
from .tools import ask


def named(registry: str) -> str:
    """No name means the registry of short references."""
    if registry:
        return registry
    settings = tomllib.loads(Path("/etc/containers/registries.conf").read_text())
    return str(settings["unqualified-search-registries"][0])


def write_logins(request: Request) -> None:
    logins = {
        named(each["registry"]): {
            "auth": base64.b64encode(f"{each['username']}:{each['password']}".encode()).decode()
        }
        for each in request.logins
    }
    (JOB / "auth.json").write_text(json.dumps({"auths": logins}))


def transport(reference: str) -> str:
    """As in Docker, a digest makes the tag beside it a comment."""
    return "docker://" + re.sub(r":[^:/@]+@", "@", reference)


def token_service(challenge: str) -> str | None:
    """The HOST:PORT that a WWW-Authenticate header names, if that is reached by TLS."""
    found = re.match(r'\s*Bearer\s.*?\brealm="([^"]*)"', challenge, re.IGNORECASE)
    try:
        realm = urlsplit(found[1] if found else "")
        secure = realm.scheme == "https" and realm.hostname
        return f"{realm.hostname}:{realm.port or 443}" if secure else None
    except ValueError:
        return None


def challenge_of(registry: str) -> str:
    try:
        return ask(
            "logging in",
            "curl",
            "--silent",
            "--max-time",
            "30",
            "--output",
            "/dev/null",
            "--write-out",
            "%header{www-authenticate}",
            f"https://{registry}/v2/",
        )
    except Failure:
        return ""  # If the build needs this registry, its pull will say what is wrong.


def login_hosts(registry: str) -> list[str]:
    registry = named(registry)
    # The default registry's API is not at the name that references use for it.
    challenge = challenge_of(f"index.{registry}" if registry == named("") else registry)
    service = token_service(challenge)
    return [registry, service] if service else [registry]


def challenge(request: Request) -> Outcome:
    with ThreadPoolExecutor(4) as pool:
        return {"hosts": list(pool.map(login_hosts, [each["registry"] for each in request.logins]))}
