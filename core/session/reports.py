"""`/changes` and `/usage` in words, also for somebody who is elsewhere.

They only read, so the sender's own process answers them. The session hears nothing, and takes no turn.
"""

import anyio

from core.away.sessions import AGENTS_MAY_NOT, CLOSED, COMMAND_LINE, LiveSessions, no_messages_from
from core.config.file import ConfigFile
from core.errors import SaysoError
from core.gate.describe import presentable
from core.gate.inbox import Receipt
from core.processes.marks import started_by_agent
from core.session.slash import split_command
from core.store.live import Usage
from core.store.sessions import Sessions
from core.store.state import State
from core.text.display import visible
from core.text.time_format import format_countdown

REPORTS = ("changes", "usage")


async def send_or_report(
    state: State, session_id: str, text: str, route: str, *, by: str = "", key: str = ""
) -> Receipt:
    """Queue a message for a session. If it asks for a report, the receipt's message is that report."""
    name, argument = split_command(text)
    if name not in REPORTS:
        return await LiveSessions(state).send(session_id, text, route, by=by, key=key)
    try:
        return await _report(state, session_id, route, name, is_whole=argument.lower() == "all")
    except SaysoError as error:
        return Receipt("invalid", f"That cannot be shown: {presentable(str(error)).rstrip('.')}.")


async def _report(state: State, session_id: str, route: str, name: str, *, is_whole: bool) -> Receipt:
    # Most processes that send messages never need the checkpoints.
    from core.checkpoints.wording import brief
    from core.session.saved_changes import history_of

    if route == COMMAND_LINE and started_by_agent(state.home):
        return Receipt("invalid", AGENTS_MAY_NOT)
    settings = ConfigFile(state.home.config_file).current()
    if route != COMMAND_LINE and not settings.notifications.takes_replies_from(route):
        return Receipt("invalid", no_messages_from(route))
    found = [each for each in await LiveSessions(state).all() if each.session_id == session_id]
    if not (found and (header := Sessions(state).find(session_id))):
        return Receipt("late", CLOSED)
    if name == "usage":
        return Receipt("accepted", usage_report(found[0].usage, found[0].turn_usage))

    def changes() -> str:
        history = history_of(state, settings, header)
        shown = [each for each in ([history.whole()] if is_whole else history.turns(1)) if each.has_any]
        lead = "This session" if is_whole else "The latest turn with changes"
        return f"{lead}: {brief(history, shown[0], presentable)}" if shown else "No turn has changed a file."

    return Receipt("accepted", await anyio.to_thread.run_sync(changes))


def usage_report(whole: Usage, last_turn: Usage) -> str:
    """The text of `/usage`. It reads well as Markdown and as plain text."""
    return f"This session: {usage_in_words(whole)}.\n\nIts latest turn: {usage_in_words(last_turn)}."


def usage_in_words(usage: Usage) -> str:
    tokens = f"{usage.input_tokens:,} input tokens, {usage.output_tokens:,} output tokens"
    parts = [
        tokens if usage.tokens else "no tokens reported",
        f"{format_countdown(usage.seconds)} of work",
        f"{usage.prompts} prompt{'' if usage.prompts == 1 else 's'}",
    ]
    if usage.cost is not None:
        parts.append(f"a cost of {usage.cost:,.{2 if usage.cost >= 1 else 4}f} {visible(usage.currency)}")
    return ", ".join(parts)
