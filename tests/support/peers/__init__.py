"""Other ACP agents, started against a mock model in a network that has only loopback.

    with loopback_only(), MockModel() as model:
        peer = Peer("codex").lay_out(folder, model.url)
        script = model.script(peer.call("shell", command="true"), Text())
        ...  # start `peer.argv` with `peer.env`, and put `script.marker` in a prompt

They live in the folder that SAYSO_PEERS names, and `python -m tests.support.peers NAME...` installs them.
"""

from tests.support.peers.catalog import NAMES, Peer, require_peer
from tests.support.peers.formats import Text, ToolCall
from tests.support.peers.model import MockModel
from tests.support.peers.network import loopback_only

__all__ = ["NAMES", "MockModel", "Peer", "Text", "ToolCall", "loopback_only", "require_peer"]
