import tempfile
from pathlib import Path

import pytest
from interpreter_service import Service


@pytest.fixture(scope="session")
def service():
    with tempfile.TemporaryDirectory() as directory:  # Short enough for a socket's path.
        started = Service(Path(directory))
        yield started
        started.process.kill()
        started.process.wait()
