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
    _evaluate(commands)
    _simulate(commands)
    return parser


def _command(commands: Any, name: str, summary: str) -> ArgumentParser:
    description = f"{summary[0].upper()}{summary[1:]}."
    command: ArgumentParser = commands.add_parser(name, help=summary, description=description)
    return command


def _evaluate(commands: Any) -> None:
    command = _command(commands, "evaluate", "value and compare policies on a log")
    _policy_options(command)
    add = command.add_argument
    add("--behavior", metavar="FILE", help="the logging policy, if it is known")
    add("--report", metavar="FILE.html", help="also write a report")
    add("--estimator", metavar="NAME", help="default: balanced")
    add("--C", help="the penalty on the weights; default: auto")
    add("--cache", metavar="DIR", help="run as a Prefect flow, and cache the stages here")
    _json_option(command)
    _log_options(command)


def _simulate(commands: Any) -> None:
    add = _command(commands, "simulate", "write an example log and its policies").add_argument
    add("name", nargs="?", default="tutoring", help="an example or environment; default: tutoring")
    add("--out", metavar="PATH", help="a folder, or a .csv or .parquet file; default: the name")
    add("--size", type=int, metavar="N", help="the number of trajectories")
    add("--horizon", type=int, metavar="N", help="the most steps in each")
    add("--seed", type=int, metavar="N")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="an environment's setting")
    add("--force", action="store_true", help="replace files that exist")


def _policy_options(command: ArgumentParser) -> None:
    command.add_argument(
        "--policy",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="a policy table; repeat it to compare. Default: the log's target_<action> columns",
    )
    add = command.add_argument_group("what to estimate").add_argument
    add("--criterion", help="average, discounted or episode; default: from the log")
    add("--gamma", type=float, help="the discount, which implies the discounted criterion")
    add("--level", type=float, help="the interval's coverage; default: 0.95")
    add("--lower-is-better", action="store_true", help="the reward is a cost")
    add("--outcome-range", metavar="LOW,HIGH", help="what an unlogged action could earn")


def _log_options(command: ArgumentParser) -> None:
    command.add_argument("log", help="a CSV or Parquet file, or a folder of Parquet files")
    add = command.add_argument_group("how to read the log").add_argument
    add("--column", action="append", default=[], metavar="ROLE=A,B", help="as in state=Unit,Age")
    add("--numeric", default="", metavar="A,B", help="integer columns that are measurements")
    add("--ends", choices=["terminal", "cut"], help="what a trajectory's last row means")
    add("--outcome", choices=["step", "final"], help="final: one outcome per trajectory")
    add("--dates", choices=["day-first", "month-first"], help="how to read 01/02/2024")
    add(
        "--posterior-uses-next-state", choices=["yes", "no"], help="if it used more than (s, a, s')"
    )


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
        error = getattr(error, "original", None) or error  # A flow hides it from its server.
        message = str(error)
        if not isinstance(error, CopeError):
            message = f"{type(error).__name__}: {error} (COPE_DEBUG=1 shows the traceback.)"
        print(f"cope: error: {message}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
