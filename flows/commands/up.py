"""cope up"""

import secrets
import shlex
import signal
import socket
import time
from argparse import Namespace
from contextlib import ExitStack, suppress
from pathlib import Path

from cope.errors import CopeError, InputError
from cope.files import replacing
from cope.flows.processes import HOST, Server, Tethered
from cope.flows.server import adopt, home_in, import_prefect, private_settings
from cope.tasks.store import Store
from cope.tasks.usage import exclusive

CLIENT_SETTINGS = ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING", "DO_NOT_TRACK", "no_proxy")


def main(args: Namespace) -> int:
    if args.watch:
        from cope.flows.regression.baseline import baseline_path, read_baseline

        read_baseline(baseline_path(None, args.watch), args.watch)
    home = home_in(Store(Path(args.cache).resolve()))
    with exclusive(home / "lock") as is_first:
        if not is_first:
            raise InputError(
                f"`cope up` is already running on this cache. Its address is in {home / 'env'}."
            )
        _check_port(args.port)
        _configure(home, args.port)
        for stop in signal.Signals:
            if stop.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):  # Each system has some.
                signal.signal(stop, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            _serve(home, args)
    print("Stopped.")
    return 0


def _serve(home: Path, args: Namespace) -> None:
    with ExitStack() as stack:
        print("Starting a Prefect server…", flush=True)
        server = Server(home, args.port, log=home / "server.log")
        stack.callback(server.stop)
        import_prefect(home)
        from cope.flows import deployments

        serving = server.wait()
        deployments.register(Path.cwd(), home.parent, {"study": args.watch, "notify": args.notify})
        deployments.pin_settings()
        deployments.close_unfinished_runs()  # Those that a killed instance left.
        deployments.skip_missed_nights()
        stack.callback(lambda: deployments.close_unfinished_runs() if serving.is_running else None)
        pool = ("--pool", deployments.NAME, "--type", "process", "--install-policy", "never")
        worker = Tethered(home, "worker", "start", *pool, log=home / "worker.log")
        stack.callback(worker.stop)
        print(_instructions(args.port, home), flush=True)
        while serving.is_running and worker.is_running:
            time.sleep(0.3)
        name = "worker" if serving.is_running else "server"
        raise CopeError(f"The {name} stopped. Its log is {home / name}.log.")


def _configure(home: Path, port: int) -> None:
    secret = home / "secret"
    if not secret.exists() or not secret.read_text().strip():
        _write_private(secret, f"cope:{secrets.token_urlsafe(24)}\n")
    secret.chmod(0o600)
    settings = private_settings(home, port, secret.read_text().strip())
    exports = (f"export {name}={shlex.quote(settings[name])}\n" for name in CLIENT_SETTINGS)
    _write_private(home / "env", "".join(exports))
    service = {
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_WORKER_QUERY_SECONDS": "1",
    }
    adopt(settings | service)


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
