"""Install other ACP agents from their registries, into the folder that SAYSO_PEERS names.

Needs npm and uv. Most of the agents need Node.js 22 on PATH, or in rt/bin of that folder.
"""

import argparse

from tests.support.peers import NAMES, Peer

parser = argparse.ArgumentParser(prog="python -m tests.support.peers", description=__doc__)
parser.add_argument("names", nargs="+", choices=NAMES)
for peer in map(Peer, parser.parse_args().names):
    if not peer.is_installed:
        peer.install()
    print(f"{peer.name}: {peer.folder}")
