"""Turns a kernel's messages into the events that E2B's clients read."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any

from . import CHART_TYPE, TABLE_TYPE, VALUE_TYPE

Event = dict[str, Any]

# Where two name the same field, the later wins.
FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/javascript": "javascript",
    VALUE_TYPE: "json",
    "application/json": "json",
    TABLE_TYPE: "data",
    CHART_TYPE: "chart",
}
COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def encode(event: Event) -> bytes:
    """ASCII, because clients decode each piece that arrives by itself."""
    return json.dumps(event, separators=(",", ":")).encode() + b"\n"


def error(name: str, value: str, traceback: str = "") -> Event:
    traceback = traceback or f"{name}: {value}"
    return {"type": "error", "name": name, "value": value, "traceback": traceback}


def result(formats: Mapping[str, Any], is_main: bool) -> Event:
    event: Event = {field: formats[kind] for kind, field in FIELDS.items() if kind in formats}
    text = event.get("text")
    if isinstance(text, str) and len(text) >= 2 and text[0] == text[-1] and text[0] in "'\"":
        event["text"] = text[1:-1]
    if extra := {kind: data for kind, data in formats.items() if kind not in FIELDS}:
        event["extra"] = extra
    return {"type": "result", "is_main_result": is_main, **event}


def translate(kind: str, content: Mapping[str, Any]) -> Event | None:
    """None for a message that clients have no use for."""
    match kind:
        case "execute_input":
            return {"type": "number_of_executions", "execution_count": content["execution_count"]}
        case "stream":
            return {"type": content["name"], "text": content["text"], "timestamp": time.time_ns()}
        case "execute_result" | "display_data" | "update_display_data":
            return result(content["data"], kind == "execute_result")
        case "error":
            traceback = COLOURS.sub("", "\n".join(content["traceback"]))
            return error(content["ename"], content["evalue"], traceback)
    return None
