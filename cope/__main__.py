"""`python -m cope` is the `cope` command."""

import sys

from cope.flows.cli import main

if __name__ == "__main__":
    sys.exit(main())
