"""A server that builds templates from the test registries."""

import json
from contextlib import contextmanager

from .e2b_clients import E2bServer
from .server import eventually

MAX_IMAGE_MIB = 160


def write_tree(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


class BuildServer(E2bServer):
    def __init__(self, directory, internet, snapshots):
        limits = f"[builds]\nvcpu = 1\ndisk_mib = 2048\nmax_image_mib = {MAX_IMAGE_MIB}"
        super().__init__(directory, snapshots, internet.config(more=limits))
        self.logins = self.home / "docker/config.json"

    def start(self):
        super().start()
        # The command line must not find the logins of whoever runs the tests.
        self.variables |= {
            "REGISTRY_AUTH_FILE": "",
            "DOCKER_CONFIG": str(self.logins.parent),
            "XDG_RUNTIME_DIR": str(self.home),
            "XDG_CONFIG_HOME": str(self.home),
        }
        return self

    def space(self, *arguments, code=0, **options):
        """Returns the command's output, or its errors if it is meant to fail."""
        result = self.cli(*arguments, **options)
        assert result.returncode == code, result.stderr.decode()
        return (result.stderr if code else result.stdout).decode().strip()

    def build(self, name, folder, *options):
        """The build, with its `log`."""
        result = self.cli("template", "build", "--json", "-t", name, *options, folder)
        assert result.returncode == 0, result.stderr.decode()
        return {**json.loads(result.stdout), "log": result.stderr.decode()}

    def builds(self):
        return [each for page in self.client.pages("/v1/builds") for each in page]

    def templates(self):
        return set(self.space("template", "ls", "-q").split())

    def images(self):
        return set(self.state.glob("images/*"))

    @contextmanager
    def leaving_nothing(self):
        templates, images, vms = self.templates(), self.images(), set(self.vms())
        yield
        assert self.templates() == templates
        eventually(lambda: self.images() <= images and set(self.vms()) <= vms)
