"""What the server asks for, where its files are, and how a phase fails."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

STATE = Path("/var/lib/builder")
JOB = STATE / "job"
REQUEST = STATE / "request.json"
RESULT = STATE / "result.json"
PARENTS = STATE / "parents"
TRUST = STATE / "trust"

Outcome = dict[str, Any]


class Failure(Exception):
    """`instruction` counts from 1 in the stage that failed, and is 0 outside a Dockerfile."""

    def __init__(self, step: str, message: str, instruction: int = 0) -> None:
        super().__init__(message)
        self.step = step
        self.instruction = instruction


@dataclass(frozen=True)
class Request:
    source: str  # "registry", "archive" or "dockerfile".
    max_image_bytes: int
    image: str = ""
    folders: list[str] = field(default_factory=list)  # Where in the context each input-N goes.
    dockerfile: str = ""
    dockerfile_text: str = ""
    arguments: dict[str, str] = field(default_factory=dict)
    target: str = ""
    no_cache: bool = False
    pull: bool = False
    # Templates to build on. One with no name stands in for the first FROM.
    parents: list[dict[str, Any]] = field(default_factory=list)
    logins: list[dict[str, str]] = field(default_factory=list)  # Passwords are placeholders.

    @staticmethod
    def read() -> "Request":
        return Request(**json.loads(REQUEST.read_bytes()))
