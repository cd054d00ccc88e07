"""A private Prefect server, whose database lies in the cache and keeps the history of runs.

Prefect's own temporary server starts only after the client is imported, keeps its database in the
user's profile, and takes requests from anyone on the machine. This one starts at once, behind a
secret, and heeds none of the user's Prefect settings.
"""

import atexit
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import chdir
from functools import partial
from importlib import import_module
from pathlib import Path

from cope.errors import CopeError
from cope.tasks.store import Store
from cope.tasks.usage import exclusive

HOST = "127.0.0.1"
START_SECONDS = 180
SHORT_LIVED = "COPE_SHORT_LIVED_SERVER"
"""Set while the server lives only as long as this command."""
_UNREADABLE = r"sqlite3\.DatabaseError|locate revision|already exists"
"""What a server says of a database that is damaged, a newer Prefect's, or half migrated."""


def private_settings(home: Path, port: int, secret: str) -> dict[str, str]:
    """The environment of a server and its clients that ignore the user's own Prefect set-up."""
    unproxied = ",".join(filter(None, [os.environ.get("no_proxy"), HOST]))
    return {
        "PREFECT_HOME": str(home),
        "PREFECT_PROFILES_PATH": str(home / "profiles.toml"),
        "PREFECT_API_URL": f"http://{HOST}:{port}/api",
        "PREFECT_API_AUTH_STRING": secret,
        "PREFECT_SERVER_API_AUTH_STRING": secret,
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"http://{HOST}:{port}",
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{home / 'prefect.db'}",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
        # Prefect rounds this down to whole seconds, and spins at zero.
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
        "DO_NOT_TRACK": "1",
        "no_proxy": unproxied,
        "NO_PROXY": unproxied,
    }


def adopt(settings: dict[str, str]) -> None:
    """Make `settings` this process's only Prefect settings."""
    for name in [name for name in os.environ if name.upper().startswith("PREFECT_")]:
        del os.environ[name]
    os.environ.update(settings)


def import_prefect(home: Path) -> None:
    """On import Prefect reads the working folder's `.env` and TOML files. `home` has none."""
    with chdir(home):
        import_module("prefect.context")


def home_in(store: Store) -> Path:
    store.prepare()
    (store.root / "service").mkdir(mode=0o700, exist_ok=True)
    return store.root / "service"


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


def provide_server(cache: str, check: Callable[[], object] = lambda: None) -> Callable[[], object]:
    """Start a server for this process, unless PREFECT_API_URL names one. Import Prefect.

    Returns a function that waits for the server. `check` refuses bad input: before a new cache is
    made, or while the server of an old one starts.
    """
    if os.environ.get("PREFECT_API_URL"):
        os.environ.setdefault("PREFECT_LOGGING_LEVEL", "CRITICAL")
        check()
        return lambda: None
    store = Store(Path(cache).resolve())
    is_new = not (store.root / "service").is_dir()
    if is_new:
        check()
    home, port = home_in(store), free_port()
    adopt(private_settings(home, port, f"cope:{secrets.token_urlsafe()}") | _QUIET)
    server = Server(home, port, "--no-ui")
    atexit.register(server.stop)  # It outlives Prefect's own exit hooks, which send what is queued.
    if not is_new:
        check()
    import_prefect(home)
    return server.wait


_UNUSED_SERVICES = (
    "CANCELLATION_CLEANUP",
    "CLEANUP_RECONCILER",
    "EVENT_PERSISTER",
    "FOREMAN",
    "LATE_RUNS",
    "PAUSE_EXPIRATIONS",
    "REPOSSESSOR",
    "SCHEDULER",
    "TRIGGERS",
)
_QUIET = {
    SHORT_LIVED: "1",
    "PREFECT_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_TO_API_ENABLED": "false",
    **{f"PREFECT_SERVER_SERVICES_{name}_ENABLED": "false" for name in _UNUSED_SERVICES},
}
