"""The page's words for what became of a step, and for who or what decided it."""

from core.prompts import Outcome
from core.store.ledger import Record

_PLACES = {"inbox:web": "the web inbox", "inbox:lsp": "an editor's popup", "editor": "the editor"}
_CAUSES = {
    "timeout": "nobody answered",
    "reviewer": "by the reviewer model",
    "breaker": "too many prompts got no yes",
    "agent": "the agent did not ask",
    "transports": "it reached nobody",
    "cancel": "the turn was stopped",
    "exit": "Sayso had exited",
    "ledger": "it could not be recorded",
    "surface": "nobody was present",
}


def outcome_label(outcome: Outcome) -> str:
    """Name an outcome in one word. A person approves or denies, and a rule allows or blocks."""
    if outcome.status == "denied" and outcome.kind == "clarify":
        return "Skipped"
    if outcome.status in ("approved", "denied") and not _is_personal(outcome.decided_by):
        return "Allowed" if outcome.approved else "Blocked"
    return outcome.status.capitalize()


def outcome_summary(outcome: Outcome) -> str:
    """Describe an outcome in a few words, with "in the web inbox" for "via inbox:web"."""
    if place := _PLACES.get(outcome.decided_by):
        return outcome.summary.replace(f" via {outcome.decided_by}", f" in {place}")
    return outcome.summary


def record_label(record: Record) -> str:
    """Name a record's outcome, and say so if a yes was not followed by its step."""
    outcome = record.to_outcome()
    label = outcome_label(outcome) if outcome else "Pending"
    if record.outcome == "approved" and not record.ran:
        return f"{label}, not {'applied' if record.action == 'edit' else 'run'}"
    return label


def decider(record: Record) -> str:
    """Say who or what decided, such as "by a person, in the editor" or "by the rule read-only"."""
    decided_by = record.decided_by or ""
    source, _, name = decided_by.partition(":")
    if source == "rule":
        return f"by the rule {name}"
    if source in _CAUSES:
        return _CAUSES[source]
    if decided_by in _PLACES:
        return f"by a person, in {_PLACES[decided_by]}"
    return f"by {name or 'a person'}, via {source}"


def what_followed(record: Record) -> str:
    """Return a sentence on a step that did not happen. It is empty for one that did, and for a question."""
    if record.action == "question" or record.ran:
        return ""
    if record.outcome != "approved":
        return "Nothing ran."
    return "The edit has not been applied." if record.action == "edit" else "It has not run."


def _is_personal(decided_by: str) -> bool:
    return decided_by.partition(":")[0] not in ("rule", *_CAUSES)
