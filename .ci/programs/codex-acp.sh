# The real agent that the tests of wrapping run against.
export SAYSO_PEERS=${SAYSO_PEERS:-$PROGRAMS/peers}
command -v npm >/dev/null || from_conda nodejs=22
uv run python -m tests.support.peers codex
