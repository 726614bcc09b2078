"""A context is a language, a directory and a kernel. Its cells run in the order that they came."""

import asyncio
import os
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from . import events
from .kernel_process import Content, KernelEndedError, KernelProcess

LANGUAGES = {"python": "python", "python3": "python", "bash": "bash", "sh": "bash"}
MAX_CONTEXTS = 32
MAX_WAITING_CELLS = 64
INTERRUPT_SECONDS = 10

Emit = Callable[[events.Event], Awaitable[None]]


class RefusalError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Cell:
    code: str
    variables: dict[str, str]  # For this cell alone.
    counted: bool = True


class Context:
    def __init__(self, language: str, cwd: str, run_directory: Path) -> None:
        self.id = str(uuid.uuid4())
        self.language = language
        self.cwd = cwd
        self._run_directory = run_directory
        self._kernel: KernelProcess | None = None
        self._turn = asyncio.Lock()
        self._cells = 0
        self._removed = False

    async def start(self) -> None:
        try:
            await self._living_kernel().wait_until_ready()
        except KernelEndedError as ending:
            raise RefusalError(500, f"the kernel {ending}") from None

    async def restart(self) -> None:
        if self._kernel:
            self._kernel.kill("was restarted")
        await self.start()

    def remove(self) -> None:
        self._removed = True
        if self._kernel:
            self._kernel.kill("was removed")

    async def run(self, cell: Cell, emit: Emit, abandoned: asyncio.Event) -> None:
        """Once it is `abandoned`, a cell is interrupted, or else never begins."""
        if self._cells > MAX_WAITING_CELLS:
            raise RefusalError(429, f"{MAX_WAITING_CELLS} cells are waiting for this context")
        self._cells += 1
        try:
            async with self._turn:
                kernel = self._living_kernel()
                await kernel.wait_until_ready()
                if not abandoned.is_set():
                    await execute(kernel, cell, emit, abandoned)
        except KernelEndedError as ending:
            text = f"the kernel {ending}, and its variables are lost"
            await emit(events.error("DeadKernelError", text))
        finally:
            self._cells -= 1

    def _living_kernel(self) -> KernelProcess:
        if self._removed:
            raise KernelEndedError("was removed")
        if self._kernel is None or self._kernel.ending:
            try:
                self._kernel = KernelProcess(self.language, self.cwd, self._run_directory)
            except OSError as error:
                raise KernelEndedError(f"could not be started ({error})") from None
        return self._kernel


async def execute(kernel: KernelProcess, cell: Cell, emit: Emit, abandoned: asyncio.Event) -> None:
    begun = asyncio.Event()

    async def listen(kind: str, content: Content) -> None:
        if kind == "execute_input":
            begun.set()
        if event := events.translate(kind, content):
            await emit(event)

    async def interrupt_if_abandoned() -> None:
        await abandoned.wait()
        await begun.wait()  # Between cells, a kernel ignores the signal.
        while True:
            kernel.interrupt()
            await asyncio.sleep(INTERRUPT_SECONDS)

    content = {
        "code": cell.code,
        "silent": False,
        "store_history": cell.counted,
        "allow_stdin": False,
        "stop_on_error": False,
    }
    interrupter = asyncio.create_task(interrupt_if_abandoned())
    try:
        await kernel.execute(content, {"variables": cell.variables}, listen)
    finally:
        interrupter.cancel()


class Contexts:
    def __init__(self, run_directory: Path, default_cwd: str) -> None:
        self._run_directory = run_directory
        self._default_cwd = default_cwd
        self._by_id: dict[str, Context] = {}
        self._defaults: dict[str, str] = {}  # Ids, by language.

    def all(self) -> list[Context]:
        return list(self._by_id.values())

    def find(self, context_id: str) -> Context:
        if context_id not in self._by_id:
            raise RefusalError(404, f"no context {context_id[:100]!r}")
        return self._by_id[context_id]

    def default(self, language: str | None) -> Context:
        language = known_language(language)
        if self._defaults.get(language) not in self._by_id:
            self._defaults[language] = self._add(language, self._default_cwd).id
        return self._by_id[self._defaults[language]]

    async def create(self, language: str | None, cwd: str | None) -> Context:
        cwd = os.path.join(self._default_cwd, cwd) if cwd else self._default_cwd
        if not os.path.isdir(cwd):
            raise RefusalError(400, f"cwd: {cwd[:200]!r} is not a directory")
        context = self._add(known_language(language), cwd)
        try:
            await context.start()
        except RefusalError:
            self.remove(context)
            raise
        return context

    def remove(self, context: Context) -> None:
        self._by_id.pop(context.id, None)
        context.remove()

    def _add(self, language: str, cwd: str) -> Context:
        if len(self._by_id) >= MAX_CONTEXTS:
            raise RefusalError(429, f"the sandbox has {MAX_CONTEXTS} contexts; remove one")
        context = Context(language, cwd, self._run_directory)
        self._by_id[context.id] = context
        return context


def known_language(name: str | None) -> str:
    if language := LANGUAGES.get((name or "python").strip().lower()):
        return language
    raise RefusalError(
        400, f"language: {str(name)[:100]!r} is not supported; this template has python and bash"
    )
