"""The pending prompts, seen from outside the processes that own them."""

from core.store.state import State
from tests.support.observe import eventually


def pending(home, count=1):
    """Wait until there are that many, and return them, oldest first."""

    def look():
        with State(home) as state:
            prompts = [record.prompt for record in state.ledger.pending()]
        return len(prompts) == count and prompts

    return eventually(look)
