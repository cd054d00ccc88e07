import subprocess
import sys

import pytest

from cope.flows.processes import answers, free_port
from cope.flows.server import private_settings
from tests.commands import Shell, clean_environment


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The settings of a real Prefect server that all tests share."""
    home, port = tmp_path_factory.mktemp("prefect"), free_port()
    settings = private_settings(home, port, "test:secret")
    with (home / "log").open("wb") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "prefect", "server", "start", "--no-ui", "--port", str(port)],
            env=clean_environment() | settings,
            cwd=home,
            stdout=log,
            stderr=log,
        )
    try:
        assert answers(port, lambda: process.poll() is None), (home / "log").read_text()
        yield settings
    finally:
        process.terminate()
        process.wait()


@pytest.fixture
def shell(tmp_path, server):
    return Shell(tmp_path, server)


@pytest.fixture
def bare_shell(tmp_path):
    """A shell of a user who has set up no server."""
    return Shell(tmp_path, {})
