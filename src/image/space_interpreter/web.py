"""The HTTP interface that E2B's code interpreter clients call."""

import asyncio
import json
from typing import Any

from tornado.web import Application, RequestHandler

from . import events
from .contexts import Cell, Context, Contexts, RefusalError

MAX_BODY_BYTES = 32 << 20
KEEPALIVE_SECONDS = 5
# A client that reads nothing for this long has abandoned its cell.
STALL_SECONDS = 600


def text(name: str, value: object) -> str:
    if isinstance(value, str) and value.encode(errors="replace").decode() == value:
        return value
    raise RefusalError(400, f"{name}: must be a string of valid Unicode")


def optional_text(body: dict[str, Any], name: str) -> str | None:
    return None if body.get(name) is None else text(name, body[name])


def read_variables(value: object) -> dict[str, str]:
    if not isinstance(value, dict | None):
        raise RefusalError(400, "env_vars: must be an object")
    found = {text("env_vars", k): text("env_vars", v) for k, v in (value or {}).items()}
    for name, content in found.items():
        if not name or "=" in name or "\0" in name + content:
            raise RefusalError(400, f"env_vars: {name[:100]!r} cannot be put in an environment")
    return found


def describe(context: Context) -> dict[str, str]:
    return {"id": context.id, "language": context.language, "cwd": context.cwd}


class Handler(RequestHandler):
    def initialize(self, contexts: Contexts) -> None:
        self.contexts = contexts

    def read_body(self) -> dict[str, Any]:
        try:
            body = json.loads(self.request.body or b"{}")
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise RefusalError(400, "the body must be a JSON object")
        return body

    def reply(self, value: object) -> None:
        self.set_header("Content-Type", "application/json")
        self.write(json.dumps(value))

    def log_exception(self, typ: Any, value: BaseException | None, tb: Any) -> None:
        if not isinstance(value, RefusalError):
            super().log_exception(typ, value, tb)

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details["exc_info"][1]
        status = error.status if isinstance(error, RefusalError) else status_code
        self.set_status(status)
        self.reply({"code": status, "message": str(error)})


class Unknown(Handler):
    def prepare(self) -> None:
        raise RefusalError(404, "the code interpreter has no such route")


class Health(Handler):
    def get(self) -> None:
        self.reply("OK")


class AllContexts(Handler):
    def get(self) -> None:
        self.reply([describe(context) for context in self.contexts.all()])

    async def post(self) -> None:
        body = self.read_body()
        language, cwd = optional_text(body, "language"), optional_text(body, "cwd")
        self.reply(describe(await self.contexts.create(language, cwd)))


class OneContext(Handler):
    def delete(self, context_id: str) -> None:
        self.contexts.remove(self.contexts.find(context_id))
        self.set_status(204)


class Restart(Handler):
    async def post(self, context_id: str) -> None:
        await self.contexts.find(context_id).restart()
        self.set_status(204)


class Execute(Handler):
    def initialize(self, contexts: Contexts) -> None:
        super().initialize(contexts)
        self.abandoned = asyncio.Event()
        self.closed = asyncio.get_running_loop().create_future()
        self.writing = asyncio.Lock()

    def on_connection_close(self) -> None:
        self.abandoned.set()
        self.closed.cancel()

    async def post(self) -> None:
        body = self.read_body()
        cell = Cell(text("code", body.get("code")), read_variables(body.get("env_vars")))
        context_id, language = optional_text(body, "context_id"), optional_text(body, "language")
        if context_id and language:
            raise RefusalError(400, "give either context_id or language, not both")
        context = self.contexts.find(context_id) if context_id else self.contexts.default(language)
        self.set_header("Content-Type", "application/x-ndjson")
        keepalive = asyncio.create_task(self.keep_alive())
        try:
            await context.run(cell, self.emit, self.abandoned)
        finally:
            keepalive.cancel()
        await self.emit({"type": "end_of_execution"})

    async def keep_alive(self) -> None:
        while True:
            await asyncio.sleep(KEEPALIVE_SECONDS)
            await self.emit({"type": "keepalive"})

    async def emit(self, event: events.Event) -> None:
        async with self.writing:
            if self.abandoned.is_set():
                return
            self.write(events.encode(event))
            # A flush may never end once the connection has closed.
            flushed = self.flush()
            await asyncio.wait(
                [flushed, self.closed], timeout=STALL_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            if not flushed.done() or flushed.exception():
                self.abandoned.set()


def serve(contexts: Contexts, port: int) -> None:
    routes = {
        "/health": Health,
        "/execute": Execute,
        "/contexts": AllContexts,
        "/contexts/([^/]+)": OneContext,
        "/contexts/([^/]+)/restart": Restart,
        ".*": Unknown,
    }
    application = Application(
        [(path, handler, {"contexts": contexts}) for path, handler in routes.items()],
        log_function=lambda handler: None,
    )
    application.listen(port, "127.0.0.1", max_body_size=MAX_BODY_BYTES)
