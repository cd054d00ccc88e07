"""`cope up` and prefect.yaml, with a real server and worker."""

import json
import shlex
import shutil
import signal
import urllib.error
import urllib.request
from datetime import UTC, datetime, timedelta
from subprocess import DEVNULL

import psutil
import pytest

from cope.flows.server import free_port
from tests.commands import ROOT, ask, eventually


def deploy_run(shell, server, name, *parameters):
    """Run a deployment, and return its artifacts."""
    printed = shell(
        "deployment", "run", name, *(w for p in parameters for w in ("-p", p)), module="prefect"
    )
    run = {"id": {"any_": [printed.partition("UUID:")[2].split()[0]]}}

    def final_state():
        state = ask(server, "/flow_runs/filter", flow_runs=run)[0]["state"]
        return state if state["type"] in ("COMPLETED", "FAILED", "CRASHED") else None

    state = eventually(final_state)
    assert state["type"] == "COMPLETED", state["message"]
    return {
        found["key"]: found["data"] for found in ask(server, "/artifacts/filter", flow_runs=run)
    }


def computed(artifacts):
    return {row["stage"] for row in json.loads(artifacts["stages"]) if row["computed"] != "0"}


def test_cope_up(bare_shell):
    shell, port = bare_shell, free_port()
    shutil.copytree(ROOT / "docs/own", shell.folder / "own")
    process = shell.start("up", "--port", port)
    try:
        assert any(f"http://127.0.0.1:{port}" in line for line in process.stdout)
        home = shell.folder / ".cope/service"
        assert {(home / name).stat().st_mode & 0o777 for name in ("secret", "env")} == {0o600}
        server = dict(word.split("=", 1) for word in shlex.split((home / "env").read_text())[1::2])
        shell.environment |= server | {"PREFECT_HOME": str(shell.folder / "client")}

        with pytest.raises(urllib.error.HTTPError, match="401"):
            ask(server | {"PREFECT_API_AUTH_STRING": "cope:guess"}, "/flows/filter")
        page = urllib.request.Request(
            f"http://127.0.0.1:{port}/", headers={"Origin": "http://other.test"}
        )
        with urllib.request.urlopen(page) as response:
            assert "access-control-allow-origin" not in response.headers

        first = deploy_run(shell, server, "study/cope", "study=own/study.yaml", "C=1")
        assert len(computed(first)) == 6
        assert "data:image/png" in first["figure"]
        assert "RMSE" in first["accuracy"]
        second = deploy_run(shell, server, "study/cope", "study=own/study.yaml", "C=10")
        assert computed(second) == {"solve", "aggregate"}
        assert shell.computed("run", "own/study.yaml", "--C", 10) == {}

        shell("simulate")
        found = deploy_run(
            shell,
            server,
            "evaluate/cope",
            "log=tutoring/log.csv",
            "policies=tutoring/mostly_tutor.csv",
        )
        assert "verdict" in found["comparison"]
        assert "novice" not in json.dumps([found, ask(server, "/logs/filter")])

        (nightly,) = [d for d in ask(server, "/deployments/filter") if d["schedules"]]
        assert nightly["schedules"][0]["schedule"]["cron"] == "0 2 * * *"
        soon = {
            "schedule": {"interval": 3_600, "anchor_date": in_seconds(12)},
            "parameters": {"quick": True},
        }
        ask(server, f"/deployments/{nightly['id']}/schedules", [soon])
        ask(server, f"/deployments/{nightly['id']}/schedule")
        night = eventually(lambda: list(shell.folder.glob(".cope/nights/[!.]*.json")))[0]
        assert json.loads(night.read_text())["passed"]

        children = psutil.Process(process.pid).children(recursive=True)
        addresses = {
            c.laddr.ip
            for child in psutil.Process(process.pid).children()
            for c in child.net_connections()
        }
        assert addresses == {"127.0.0.1"}
    finally:
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert process.returncode == 0
    assert eventually(lambda: all(is_gone(child) for child in children), 10)


def in_seconds(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_prefect_yaml_deploys_to_a_users_own_server(shell, server):
    shutil.copy(ROOT / "prefect.yaml", shell.folder)
    shell.environment |= {"PWD": str(shell.folder), "PREFECT_WORKER_QUERY_SECONDS": "1"}
    worker = shell.start(
        "worker",
        "start",
        "--pool",
        "cope",
        "--type",
        "process",
        module="prefect",
        stdout=DEVNULL,
        stderr=DEVNULL,
    )
    try:
        eventually(lambda: ask(server, "/work_pools/filter"))
        shell("--no-prompt", "deploy", "--all", module="prefect")
        deployments = {
            d["entrypoint"].rpartition(".")[2]: d for d in ask(server, "/deployments/filter")
        }
        assert set(deployments) == {"study", "evaluate", "regress"}
        assert deployments["regress"]["schedules"][0]["schedule"]["cron"] == "0 2 * * *"
        deploy_run(shell, server, "study/cope", "seeds=2", "sizes=[10]", "C=10")
        assert shell.computed("run", "--seeds", 2, "--sizes", 10, "--C", 10) == {}
    finally:
        worker.kill()
        worker.wait()
