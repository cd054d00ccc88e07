"""Run cope as a user would, and look at what its server knows."""

import base64
import json
import os
import shutil
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import psutil
import xarray as xr
import yaml

ROOT = Path(__file__).parents[1]


def clean_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}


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

    def study(self, settings):
        (self.folder / "study.yaml").write_text(yaml.safe_dump(settings))
        return "study.yaml"

    def result(self):
        return xr.load_dataset(self.summary["results"])

    def edit_cope(self, name, old, new):
        """Use a private copy of cope from now on, with one more edit."""
        package = self.folder / "source/cope"
        if not package.exists():
            shutil.copytree(ROOT / "cope", package)
            self.environment["PYTHONPATH"] = str(package.parent)
        edit(package / name, old, new)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def eventually(find, seconds=120):
    """The first true answer of `find`."""
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found


def ask(server, path, items=None, **body):
    secret = base64.b64encode(server["PREFECT_API_AUTH_STRING"].encode()).decode()
    headers = {"Authorization": f"Basic {secret}", "Content-Type": "application/json"}
    request = urllib.request.Request(
        server["PREFECT_API_URL"] + path, json.dumps(items or body).encode(), headers
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
