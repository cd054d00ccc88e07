"""cope up"""

import os
import secrets
import shlex
import signal
import socket
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cope.errors import CopeError, InputError
from cope.files import replacing
from cope.flows.server import HOST, adopt, private_settings, wait_for
from cope.tasks.store import Store

CLIENT_SETTINGS = ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING", "DO_NOT_TRACK", "no_proxy")
STOP_SECONDS = 8


def main(args: Namespace) -> int:
    _check_port(args.port)
    store = Store(Path(args.cache).resolve())
    store.prepare()
    home = store.root / "service"
    home.mkdir(mode=0o700, exist_ok=True)
    secret = home / "secret"
    if not secret.exists() or not secret.read_text().strip():
        _write_private(secret, f"cope:{secrets.token_urlsafe(24)}\n")
    secret.chmod(0o600)
    settings = private_settings(home, args.port, secret.read_text().strip())
    exports = (f"export {name}={shlex.quote(settings[name])}\n" for name in CLIENT_SETTINGS)
    _write_private(home / "env", "".join(exports))
    adopt(settings | _service_settings(home))
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)

    with suppress(KeyboardInterrupt), ExitStack() as stack:
        print("Starting a Prefect server…", flush=True)
        address = ("--host", HOST, "--port", str(args.port))
        server = stack.enter_context(_prefect(home, "server", "start", *address))
        from cope.flows.deployments import NAME, register

        wait_for(server, args.port, home / "server.log")
        register(Path.cwd(), store.root)
        pool = ("--pool", NAME, "--type", "process", "--install-policy", "never")
        worker = stack.enter_context(_prefect(home, "worker", "start", *pool))
        print(_instructions(args.port, home), flush=True)
        while server.poll() is None and worker.poll() is None:
            time.sleep(0.3)
        name = "worker" if server.poll() is None else "server"
        raise CopeError(f"The {name} stopped. Its log is {home / name}.log.")
    print("Stopped.")
    return 0


def _service_settings(home: Path) -> dict[str, str]:
    return {
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "500",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
        "PREFECT_WORKER_QUERY_SECONDS": "1",
    }


def _instructions(port: int, home: Path) -> str:
    return f"""\
cope is up at http://{HOST}:{port}. Its password is in {home / "secret"}.

In another terminal:
  source {shlex.quote(str(home / "env"))}
  prefect deployment run 'study/cope' -p C=10
  prefect deployment run 'evaluate/cope' -p log=LOG.csv -p policies=POLICY.csv
  prefect deployment run 'regress/cope' -p quick=true

The regression also runs each night at 02:00 UTC. Ctrl-C stops everything."""


def _check_port(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"Port {port} cannot be used ({error}). Choose one with --port.") from None


def _write_private(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.touch(mode=0o600)
        temporary.write_text(text)


@contextmanager
def _prefect(home: Path, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
    """Run a Prefect command as a process group, and stop the whole group afterwards."""
    with (home / f"{arguments[0]}.log").open("wb") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "prefect", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired, KeyboardInterrupt):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(STOP_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
