"""What the kernels have in common."""

from pathlib import Path
from typing import Any

import zmq
from ipykernel.kernelapp import IPKernelApp
from ipykernel.kernelbase import Kernel
from traitlets.config import Config

from . import output
from .variables import SandboxVariables


class SandboxKernel(Kernel):
    """Has hooks on both sides of a cell, where no interrupt reaches."""

    def attach(self, variables: SandboxVariables, directory: Path) -> None:
        self.sandbox_variables = variables
        self.directory = directory
        self.relays = output.relay_standard_streams()

    def before_cell(self, variables: dict[str, str]) -> None:
        raise NotImplementedError

    def after_cell(self) -> None:
        for relay in self.relays:
            relay.drain()

    def pre_handler_hook(self) -> None:
        request = self.get_parent("shell")
        if request["msg_type"] == "execute_request":
            self.before_cell(request["metadata"]["variables"])
        super().pre_handler_hook()

    def post_handler_hook(self) -> None:
        super().post_handler_hook()
        if self.get_parent("shell")["msg_type"] == "execute_request":
            self.after_cell()


class Application(IPKernelApp):
    def init_iopub(self, context: zmq.Context[Any]) -> None:
        context.setsockopt(zmq.XPUB_NODROP, 1)
        super().init_iopub(context)

    def log_connection_info(self) -> None:
        pass


def prepare(kernel_class: type[SandboxKernel], connection: Path, environment: Path) -> Application:
    config = Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.colors = "NoColor"
    config.PlainTextFormatter.max_seq_length = 0
    application: Application = Application.instance(
        config=config,
        kernel_class=kernel_class,
        connection_file=str(connection),
        outstream_class=f"{output.__name__}.Stream",
        capture_fd_output=False,
    )
    application.initialize([])
    application.kernel.attach(SandboxVariables(environment), connection.parent)
    return application
