"""`python -m acp_server` is `sayso`."""

import sys

from acp_server.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
