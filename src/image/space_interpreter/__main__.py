"""Starts and warms the default contexts, and only then listens: an open port means ready."""

import argparse
import asyncio
import gc
from pathlib import Path

from .contexts import Cell, Contexts
from .events import Event
from .web import serve

# What these load is in the template's snapshot, in memory that all its sandboxes share. Frozen
# objects are never visited by the collector, which would make a private copy of their pages.
WARM_UP = {
    "python": [
        "import pandas; pandas.DataFrame({'x': [1.5, 2]}).describe()",
        "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.title('x'); plt.show()",
        "try: 1 / 0\nexcept Exception: get_ipython().InteractiveTB.structured_traceback("
        "*__import__('sys').exc_info())",
        "%reset -f",
        "__import__('gc').freeze()",
    ],
    "bash": ["true"],
}


async def warm(contexts: Contexts, language: str) -> None:
    errors = []

    async def note(event: Event) -> None:
        if event["type"] == "error":
            errors.append(event["traceback"])

    for code in WARM_UP[language]:
        await contexts.default(language).run(Cell(code, {}, counted=False), note, asyncio.Event())
    if errors:
        raise RuntimeError(f"the {language} kernel does not work: {errors[0]}")


async def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, default=49999)
    parser.add_argument("--cwd", default="/home/user", help="of a context that names none")
    parser.add_argument(
        "--run-directory",
        type=Path,
        default=Path("/run/space"),
        help="holds the agent's file `environment`, and the kernels' sockets",
    )
    arguments = parser.parse_args()
    contexts = Contexts(arguments.run_directory, arguments.cwd)
    await asyncio.gather(*(warm(contexts, language) for language in WARM_UP))
    gc.freeze()
    serve(contexts, arguments.port)
    await asyncio.Event().wait()


asyncio.run(main())
