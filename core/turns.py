"""How a turn ends."""

from typing import Literal

Ending = Literal["finished", "failed", "out_of_tokens", "out_of_steps"]
