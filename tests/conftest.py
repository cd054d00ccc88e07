import json
import os
import subprocess
import sys

import pytest

from cope.flows.server import free_port, private_settings, wait_for


def clean_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}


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
        wait_for(process, port, home / "log")
        yield settings
    finally:
        process.terminate()
        process.wait()


class Shell:
    """Runs the `cope` command in a folder of its own."""

    def __init__(self, folder, settings):
        self.folder, self.environment = folder, clean_environment() | settings

    def start(self, *arguments, module="cope", **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-m", module, *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, **pipes | options)

    def __call__(self, *arguments, code=0, module="cope"):
        process = self.start(*arguments, module=module)
        self.out, self.err = process.communicate(timeout=300)
        assert process.returncode == code, self.out + self.err
        assert "Traceback" not in self.err
        return self.out

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def computed(self, *arguments):
        """How many tasks each stage computed. Stages that computed none are left out."""
        self.summary = self.json(*arguments)
        return {name: n["computed"] for name, n in self.summary["stages"].items() if n["computed"]}


@pytest.fixture
def shell(tmp_path, server):
    return Shell(tmp_path, server)


@pytest.fixture
def bare_shell(tmp_path):
    """A shell of a user who has set up no server."""
    return Shell(tmp_path, {})
