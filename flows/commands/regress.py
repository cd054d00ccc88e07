"""cope regress"""

from argparse import Namespace

from cope.errors import InputError
from cope.flows.server import provide_server


def main(args: Namespace) -> int:
    if args.update and args.quick:
        raise InputError("--update rewrites the whole baseline, so it cannot be --quick.")
    wait = provide_server(args.cache)
    from cope.flows.regress import RegressionError, regress

    wait()
    settings = (args.quick, args.cache, args.baseline, args.date, args.update)
    try:
        print(regress(*settings, study=args.study, notify=args.notify))
    except RegressionError as report:
        print(report)
        return 1
    return 0
