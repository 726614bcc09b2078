"""A kernel's process. Its arguments are a language, a connection file and the variables' file."""

import importlib
import sys
from pathlib import Path

# IPython would load its debugger and completer, which nothing here can reach.
UNUSED = ("debugpy", "jedi")


def main() -> None:
    language, connection, environment = sys.argv[1:]
    del sys.argv[1:]  # A cell that uses argparse must not find them.
    sys.modules.update(dict.fromkeys(UNUSED))  # type: ignore[arg-type]
    from .kernel import prepare

    kernel_class = importlib.import_module(f".{language}_kernel", __package__).KERNEL
    application = prepare(kernel_class, Path(connection), Path(environment))
    for name in UNUSED:
        del sys.modules[name]
    application.start()


main()
