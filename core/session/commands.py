"""The slash commands that work with every agent."""

import time
from collections.abc import Awaitable, Callable
from functools import partial

from core.errors import SaysoError
from core.gate.expired import ExpiredStep
from core.policy.actions import describe_destination
from core.session import undo
from core.session.check import Check, is_check
from core.session.driver import SlashCommand
from core.session.options import ALLOWED, with_allowed
from core.session.reports import usage_report
from core.session.session import Session
from core.session.turn import Ending
from core.store.ledger import Filter, Record
from core.text.display import code_span, visible
from core.text.time_format import format_duration

_RECENT = 10


def common_commands(session: Session, check: Check) -> dict[str, SlashCommand]:
    def saying(words: Callable[[Session], str]) -> Callable[[str], Awaitable[Ending]]:
        async def say(_: str) -> Ending:
            session.log.note(words(session))
            return "finished"

        return say

    commands = {
        "retry": SlashCommand("Ask again about each step that expired", partial(_retry, check, session)),
        "until": SlashCommand("Work until a command passes; `/until off` clears it", check.until),
        "usage": SlashCommand("Show the tokens, time, prompts and cost so far", saying(_usage)),
        # The session stops its turns when this arrives, before it can queue behind them.
        "stop": SlashCommand(
            "Stop a turn that was started from elsewhere", saying(lambda _: "Nothing is running now.")
        ),
        "changes": SlashCommand(
            "Show what the last turn changed, or with `all` the session", partial(undo.show_changes, session)
        ),
        "undo": SlashCommand("Take back the last turn's changes", partial(undo.restore, "undo", session)),
        "redo": SlashCommand("Reverse the last /undo", partial(undo.restore, "redo", session)),
        "approvals": SlashCommand("Show Sayso's settings in force and recent decisions", saying(_approvals)),
        "help": SlashCommand("List these commands", saying(_help)),
        "jobs": SlashCommand(
            "Give an address for each server in the sandbox", partial(_list_servers, session)
        ),
        "allow": SlashCommand(
            "Let confined commands reach a host or port", partial(_allow, session), "HOST_OR_PORT"
        ),
    }
    if "jobs" in session.driver.commands:
        del commands["jobs"]
    return commands


async def _retry(check: Check, session: Session, _: str) -> Ending:
    """Ask again about each expired step. One from before a change may no longer fit, so the agent decides."""
    gate, expired = session.gate, session.gate.expired
    if not (steps := expired.all()):
        session.log.note("Nothing has expired in this session, so there is nothing to retry.")
        return "finished"
    gate.breaker.begin_retry()
    known_news, goes_on = len(session.summary.news), False
    for step in (step for step in steps if is_check(step) or not step.is_stale):
        goes_on |= await (check.repeat(step) if is_check(step) else session.driver.repeat(step))
        if step in expired:
            # The person has gone again. An agent that has yet to run what they allowed still does that.
            return await session.work(None) if len(session.summary.news) > known_news else "finished"
    if stale := [step for step in steps if step.is_stale and not is_check(step)]:
        _hand_over(session, stale)
    return await session.work(None) if goes_on or stale else "finished"


def _hand_over(session: Session, stale: list[ExpiredStep]) -> None:
    listed = "\n".join(f"- {code_span(step.title, 400)}" for step in stale)
    session.log.note(
        f"The agent has made changes since these expired, so it is told to ask again if need be:\n\n{listed}"
    )
    session.tell_agent(
        "The user is back. These steps expired while they were away, and did not run. They were not refused. "
        f"You have made changes since, so check what is still needed, and ask for that again:\n{listed}"
    )
    for step in stale:
        session.gate.expired.remove(step)


async def _allow(session: Session, text: str) -> Ending:
    options = session.journal.header.options
    try:
        allowed = with_allowed(options, text.replace(",", " ").split() or [text])
    except SaysoError as error:
        session.log.note(f"Nothing was allowed. {error}")
        return "failed"
    await session.pick(ALLOWED, allowed)
    names = ", ".join(code_span(describe_destination(each), 300) for each in allowed.split())
    session.log.note(
        f"In this session, confined commands may reach {names}. `/undo` cannot take back what they send."
    )
    session.tell_agent(f"The user lets confined commands reach {names}.")
    if session.gate.mode == "auto" and not session.gate.has_proxy:
        session.warn("This sandbox cannot tell hosts apart, so you are still asked about the network.")
    for problem in await session.network.forward_ports():
        session.warn(problem)
    return "finished"


async def served_ports(session: Session) -> list[str]:
    """A list item for each port that listens in the sandbox, with an address for the person's browser."""
    addresses = await session.network.addresses()
    return [f"- Port {port} in the sandbox: {address}" for port, address in addresses.items()]


async def _list_servers(session: Session, text: str) -> Ending:
    """`/jobs` for a wrapped agent, which keeps its own list of jobs."""
    if text:
        session.log.note("This agent keeps its jobs itself, so ask it to stop one. `/jobs` lists only ports.")
        return "failed"
    session.log.note("\n".join(await served_ports(session)) or "No port listens in the sandbox.")
    return "finished"


def _usage(session: Session) -> str:
    return usage_report(session.summary.usage, session.summary.turn_usage)


def _help(session: Session) -> str:
    ours = session.commands
    lines = [f"- {command.usage(name)}: {command.description}" for name, command in ours.items()]
    if theirs := [code_span(visible(f"/{name}")) for name in session.agent_commands if name not in ours]:
        lines += ["", f"The agent's own commands are {', '.join(theirs)}."]
    settings = session.gate.settings
    approval, question = (format_duration(settings.timeout_for(kind)) for kind in ("approval", "clarify"))
    lines += ["", f"An approval waits {approval} and a question {question}. Silence is never consent."]
    return "\n".join(lines)


def _approvals(session: Session) -> str:
    """The settings in force, and the session's latest decisions."""
    from core.policy.selfcheck import has_lapsed  # it loads all the rules

    gate, services = session.gate, session.gate.services
    settings, state = gate.settings, services.gate.state
    stored = [grant for grant in state.grants.in_folder(gate.cwd) if not has_lapsed(grant)]
    facts = {
        "Mode": "off (`--yolo`)" if services.yolo else settings.approvals.mode,
        "Session mode": gate.mode,
        "Surface": services.surface,
        "An approval waits": format_duration(settings.timeout_for("approval")),
        "A question waits": format_duration(settings.timeout_for("clarify")),
        "Never run": _listed(settings.approvals.deny),
        "Always ask": _listed(settings.approvals.ask),
        "Allowlist": _listed(settings.command_allowlist),
        "Hosts and ports": _listed((*settings.sandbox.hosts, *settings.sandbox.ports)),
        "Granted for this session": _listed(tuple(grant.label for grant in sorted(gate.grants))),
        "Granted for good": _listed(tuple(grant.label for grant in stored if not grant.folder)),
    }
    if projects := settings.projects_at(gate.cwd):
        facts["Project"] = _listed(tuple(project.folder for project in projects))
    if here := tuple(grant.label for grant in stored if grant.folder):
        facts["Granted for this project"] = _listed(here)
    if lapsed := tuple(grant.label for grant in state.grants.in_folder(gate.cwd) if has_lapsed(grant)):
        facts["Lapsed, and no longer in force"] = _listed(lapsed)
    folder = settings.grant_folder(gate.cwd)
    facts['A new "Always allow" applies'] = f"in {code_span(folder)}" if folder else "everywhere"
    recent = list(state.ledger.history(Filter(session_id=gate.id), _RECENT))
    lines = ["**Settings in force**", "", *(f"- {name}: {value}" for name, value in facts.items())]
    lines += ["", "**Recent decisions**", "", *(map(_line, recent) if recent else ["None in this session."])]
    return "\n".join(lines)


def _listed(items: tuple[str, ...]) -> str:
    return ", ".join(map(code_span, items)) or "nothing"


def _line(record: Record) -> str:
    when = time.strftime("%H:%M", time.localtime(record.created_at))
    ran = ", ran" if record.ran else ""
    return f"- {when} {code_span(record.title)}: {record.outcome or 'pending'} ({record.decided_by}{ran})"
