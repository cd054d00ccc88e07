"""A private Prefect server that lives as long as one command.

Prefect's own temporary server starts only after the client is imported, migrates a database in
the user's profile, and takes requests from anyone on the machine. This one starts at once, in a
throwaway folder, behind a secret.
"""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cope.errors import CopeError

HOST = "127.0.0.1"
START_SECONDS = 180
UNWATCHED = "COPE_UNWATCHED"
"""Set while the server is a throwaway one, whose UI nobody can open."""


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
        "DO_NOT_TRACK": "1",
        "no_proxy": unproxied,
        "NO_PROXY": unproxied,
    }


def adopt(settings: dict[str, str]) -> None:
    """Make `settings` this process's only Prefect settings. Prefect reads them on import."""
    for name in [name for name in os.environ if name.startswith("PREFECT_")]:
        del os.environ[name]
    os.environ.update(settings)


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def wait_for(server: subprocess.Popen[bytes], port: int, log: Path) -> None:
    """Return once the server accepts connections, which it does only when it is ready."""
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            socket.create_connection((HOST, port), timeout=1).close()
        except OSError:
            time.sleep(0.03)
        else:
            return
    last = log.read_text(errors="replace").strip().rpartition("\n")[2]
    raise CopeError(f"The Prefect server did not start. {last}")


@contextmanager
def prefect_api() -> Iterator[Callable[[], None]]:
    """Provide a server, unless PREFECT_API_URL names one. Yields a function that waits for it."""
    if os.environ.get("PREFECT_API_URL"):
        os.environ.setdefault("PREFECT_LOGGING_LEVEL", "CRITICAL")
        yield lambda: None
        return
    with tempfile.TemporaryDirectory(prefix="cope-", ignore_cleanup_errors=True) as folder:
        home, port = Path(folder), free_port()
        adopt(private_settings(home, port, f"cope:{secrets.token_urlsafe()}") | _QUIET)
        with (home / "server.log").open("wb") as log:
            server = subprocess.Popen(
                [sys.executable, "-m", "cope.flows.server_process", str(port)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=home,
                start_new_session=True,  # Ctrl-C must reach the flow first.
            )
        try:
            yield lambda: wait_for(server, port, home / "server.log")
        finally:
            _finish_sending()
            server.kill()
            server.communicate()


_QUIET = {
    UNWATCHED: "1",
    "PREFECT_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_TO_API_ENABLED": "false",
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
}


def _finish_sending() -> None:
    """Let the client send its queued events, or it retries a stopped server at exit."""
    if "prefect" in sys.modules:
        from prefect.events.worker import EventsWorker

        EventsWorker.drain_all(timeout=10)
