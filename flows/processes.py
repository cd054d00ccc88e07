"""Start and stop Prefect's server and worker as child processes."""

import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from cope.errors import CopeError
from cope.tasks.usage import exclusive

HOST = "127.0.0.1"
START_SECONDS = 180
_UNREADABLE = r"sqlite3\.DatabaseError|locate revision|already exists"
"""What a server says of a database that is damaged, a newer Prefect's, or half migrated."""


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


class Tethered:
    """A Prefect command that runs until `stop`, or until this process ends in any way."""

    def __init__(self, home: Path, *arguments: str, log: Path | None = None) -> None:
        self._log = log.open("w+b") if log else tempfile.TemporaryFile(dir=home)  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-m", "cope.flows.tethered", *arguments],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            cwd=home,
            start_new_session=True,  # Ctrl-C must reach the flow first.
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def output(self) -> str:
        self._log.seek(0)
        return self._log.read().decode(errors="replace").strip()

    def stop(self) -> None:
        if self._process.stdin:
            self._process.stdin.close()
        self._process.wait()
        self._log.close()


class Server:
    """Starts in the background, so that the caller can import Prefect meanwhile."""

    def __init__(self, home: Path, port: int, *flags: str, log: Path | None = None) -> None:
        self._home, self._port = home, port
        command = ("server", "start", "--host", HOST, "--port", str(port), *flags)
        self._launch = partial(Tethered, home, *command, log=log)
        self._process: Tethered | None = None
        self._is_wanted = True
        self._started: Future[Tethered] = Future()
        threading.Thread(target=self._report_start, daemon=True).start()

    def wait(self) -> Tethered:
        """Return once it answers."""
        return self._started.result()

    def _report_start(self) -> None:
        try:
            self._started.set_result(self._start())
        except Exception as error:
            self._started.set_exception(error)

    def _start(self) -> Tethered:
        """One server at a time may create or migrate the database."""
        with exclusive(self._home / "migration", wait=START_SECONDS):
            process = self._restart()
            if not self._answers(process) and re.search(_UNREADABLE, process.output()):
                for path in list(self._home.glob("prefect.db*")):
                    path.rename(path.with_name(f"unreadable-{time.time():.0f}-{path.name}"))
                process = self._restart()
            if not self._answers(process):
                last = process.output().rpartition("\n")[2]
                raise CopeError(f"The Prefect server did not start. {last}")
            return process

    def _restart(self) -> Tethered:
        if self._process:
            self._process.stop()
        if not self._is_wanted:
            raise CopeError("The Prefect server was stopped while it started.")
        self._process = self._launch()
        return self._process

    def _answers(self, process: Tethered) -> bool:
        return answers(self._port, lambda: process.is_running)

    def stop(self) -> None:
        self._is_wanted = False
        if self._process:
            self._process.stop()


def answers(port: int, is_running: Callable[[], bool]) -> bool:
    """Wait until a server accepts connections, which it does only when it is ready."""
    deadline = time.monotonic() + START_SECONDS
    while is_running() and time.monotonic() < deadline:
        try:
            socket.create_connection((HOST, port), timeout=1).close()
        except OSError:
            time.sleep(0.03)
        else:
            return True
    return False
