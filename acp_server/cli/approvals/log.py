"""`log`: the ledger, as a table or as JSON Lines."""

import argparse
import time
from datetime import datetime

import anyio

from acp_server.cli.output import local_time, print_json, print_table
from core.config.durations import parse_duration
from core.errors import SaysoError
from core.store.ledger import Record
from core.store.state import State
from core.time_format import format_countdown

_TABLE_ROWS = 50
_JSON_FIELDS = "id session_id cwd surface action title detail risk rule decided_by choice answers reason ran"


def log(state: State, arguments: argparse.Namespace) -> int:
    if arguments.limit is not None and arguments.limit < 1:
        raise SaysoError("--limit must be 1 or more.")
    since = _start(arguments.since) if arguments.since else 0
    if state.ledger.pending():
        anyio.run(state.ledger.close_orphans, time.time())
    records = [record for record in state.ledger.history(since=since) if _is_wanted(record, arguments)]
    limit = arguments.limit or (len(records) if arguments.json else _TABLE_ROWS)
    shown = records[-limit:]
    if arguments.json:
        for record in shown:
            print_json(_as_json(record))
    elif shown:
        print_table([("WHEN", "OUTCOME", "DECIDED BY", "WAITED", "RAN", "WHAT"), *map(_as_row, shown)])
        if len(shown) < len(records):
            print(f"\nThe newest {len(shown)} of {len(records)}. Use --limit for more.")
    else:
        print("No decision matches." if state.ledger.history(limit=1) else "Nothing has been decided yet.")
    return 0


def _start(when: str) -> float:
    try:
        return datetime.fromisoformat(when).timestamp()
    except (ValueError, OverflowError):
        pass
    try:
        return time.time() - parse_duration(when)
    except (ValueError, SaysoError):
        raise SaysoError(
            f"--since takes a duration such as 2h or a date such as 2026-01-31, not {when!r}."
        ) from None


def _is_wanted(record: Record, filters: argparse.Namespace) -> bool:
    return (
        filters.outcome in (None, record.outcome or "pending")
        and (filters.by or "").lower() in (record.decided_by or "").lower()
        and (filters.grep or "").lower() in f"{record.title}\n{record.detail}".lower()
        and record.session_id.startswith(filters.session or "")
        and (record.prompt is not None or not filters.asked)
    )


def _waited(record: Record) -> float:
    return max(0, (record.settled_at or time.time()) - record.created_at) if record.prompt else 0


def _as_json(record: Record) -> dict[str, object]:
    return {
        "time": local_time(record.created_at).isoformat(timespec="seconds"),
        "outcome": record.outcome or "pending",
        **{field: getattr(record, field) for field in _JSON_FIELDS.split()},
        "asked": record.prompt is not None,
        "waited_seconds": round(_waited(record), 3),
    }


def _as_row(record: Record) -> tuple[str, ...]:
    scope = f" ({record.choice})" if record.choice in ("session", "always") else ""
    ran = "yes" if record.ran else "no"
    return (
        f"{local_time(record.created_at):%Y-%m-%d %H:%M:%S}",
        (record.outcome or "pending") + scope,
        record.decided_by or "-",
        format_countdown(_waited(record)) if record.prompt else "-",
        "-" if record.action == "question" else ran,
        record.title,
    )
