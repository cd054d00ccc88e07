"""Run a Prefect command that ends, with all that it started, when its standard input closes.

That happens when the parent stops it, and also when the parent is killed. It needs no signals.
"""

import gc
import os
import runpy
import sys
import threading
from contextlib import suppress

import psutil


def _end_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.set_threshold(100_000)  # Collecting less often shortens the start-up.
    runpy.run_module("prefect", run_name="__main__", alter_sys=True)
