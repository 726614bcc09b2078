"""Makes certifi name the system's roots, as Debian's and Fedora's own packages of it do.

Every Python 3 in a sandbox runs this as it starts. So it imports only what is loaded already, and
keeps to the syntax of Python 3.6.
"""

import sys
from _frozen_importlib import module_from_spec
from _frozen_importlib_external import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


def where() -> str:
    return BUNDLE


def contents() -> str:
    with open(BUNDLE, encoding="ascii", errors="ignore") as bundle:
        return bundle.read()


class CertifiFinder:
    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        spec: Any = PathFinder.find_spec(name, path, target) if name == "certifi" else None
        if spec is None or not hasattr(spec.loader, "exec_module"):
            return None
        run = spec.loader.exec_module

        def run_and_redirect(module: "Any") -> None:
            run(module)
            if module.__name__ == "certifi":  # An archive has one loader for all its modules.
                for each in (module, getattr(module, "core", module)):
                    each.where, each.contents = where, contents

        spec.loader.exec_module = run_and_redirect
        return spec


def run_the_hidden_one() -> None:
    """Python imports only the first sitecustomize on its path."""
    folder = __file__.rpartition("/")[0]
    later = sys.path[sys.path.index(folder) + 1 :] if folder in sys.path else []
    spec = PathFinder.find_spec("sitecustomize", later)
    if spec is not None and spec.loader is not None:
        module = sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(module)


if PathFinder in sys.meta_path:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), CertifiFinder())
run_the_hidden_one()
