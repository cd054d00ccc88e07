"""cope regress"""

from argparse import Namespace

from cope.errors import InputError
from cope.flows.server import prefect_api


def main(args: Namespace) -> int:
    if args.update and args.quick:
        raise InputError("--update rewrites the whole baseline, so it cannot be --quick.")
    with prefect_api() as wait:
        from cope.flows.regress import RegressionError, regress

        wait()
        try:
            print(regress(args.quick, args.cache, args.baseline, args.date, args.update))
        except RegressionError as report:
            print(report)
            return 1
    return 0
