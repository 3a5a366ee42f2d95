"""`python -m arl_policy` is the `arl` command."""

import sys

from arl_policy.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
