"""Run the command line as ``python -m lossprior``."""

import sys

from lossprior.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
