"""The `cope` command. This module imports nothing heavy, so that help is instant."""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from cope.errors import CopeError, InputError


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="cope",
        description="What would a policy earn, given confounded logs of another policy?",
        epilog="Exit codes: 0 for success, 1 for a failed run or regression, 2 for bad input.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    run = _command(commands, "run", "run a simulation study")
    _study_options(run)
    run.add_argument("--out", default="results", metavar="DIR", help="default: results")
    _json_option(run)
    return parser


def _command(commands: Any, name: str, summary: str) -> ArgumentParser:
    description = f"{summary[0].upper()}{summary[1:]}."
    command: ArgumentParser = commands.add_parser(name, help=summary, description=description)
    return command


def _study_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("study", nargs="?", default="modelwin", help="a bundled name or a YAML file")
    add("--seeds", type=int, metavar="N", help="the number of seeds")
    add("--sizes", metavar="10,100", help="the numbers of trajectories")
    add("--C", help="the penalty on the weights: a number, auto, or a list such as 0.1,1,10")
    _cache_option(command)


def _cache_option(command: ArgumentParser) -> None:
    command.add_argument("--cache", default=".cope", metavar="DIR", help="default: .cope")


def _json_option(command: ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", help="print only JSON on standard output")


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        return int(import_module(f"cope.flows.commands.{args.command}").main(args))
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        if os.environ.get("COPE_DEBUG"):
            raise
        message = str(error)
        if not isinstance(error, CopeError):
            message = f"{type(error).__name__}: {error} (COPE_DEBUG=1 shows the traceback.)"
        print(f"cope: error: {message}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
