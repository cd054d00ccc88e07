"""cope table"""

from argparse import Namespace
from pathlib import Path

from cope.results.study import open_study
from cope.results.table import formatted, study_table


def main(args: Namespace) -> int:
    print(formatted(study_table(open_study(Path(args.results))), args.format))
    return 0
