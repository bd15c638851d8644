"""`python -m acp_server` is `sayso`."""

import sys

from acp_server.cli.main import main

sys.exit(main())
