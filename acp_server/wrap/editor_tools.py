"""`terminal/create` and the `fs` methods: steps that the agent has the editor carry out.

What was just allowed goes through unless a rule forbids it. Anything else is a new action for the gate.
"""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from acp_server.wire.acp import Diff, NameValue
from acp_server.wire.client_methods import CreateTerminal, ReadTextFile, WriteTextFile
from acp_server.wrap import edits, tool_actions
from acp_server.wrap.broker import as_run_by_agent
from acp_server.wrap.calls import AgentCall
from acp_server.wrap.direction import RelayedRequest, Reply
from acp_server.wrap.driver import AcpDriver
from acp_server.wrap.json_access import text_at
from core.gate.for_model import explain_refusal
from core.jsonrpc.frames import INTERNAL_ERROR, REQUEST_CANCELLED, RpcError, parse
from core.policy.actions import Action, Command, Edit, Read
from core.policy.rules.variables import is_harmless_to_export
from core.prompts import Outcome
from core.session.events import FileDiff

# These make a program run other code than its command line says.
_LOADS_CODE = re.compile(
    r"(LD|DYLD|BASH)_.*|.*(PATH|_OPTIONS|_COMMAND|PAGER|EDITOR|ASKPASS)|ENV|HOME|ZDOTDIR|SHELLOPTS|PS4|LESSOPEN"
    r"|GIT_(CONFIG.*|SSH|DIR|EXTERNAL_DIFF)|PYTHON(HOME|STARTUP)|(PERL5|RUBY)(OPT|LIB)|XDG_CONFIG_HOME"
)


class _ShownCommand(NamedTuple):
    """A one-use approval of a `terminal/create`."""

    call: AgentCall


def expect_command(driver: AcpDriver, shown: AgentCall, outcome: Outcome) -> None:
    """Let the agent have the editor run the command of a call that was just allowed, once."""
    driver.gate.one_use.keep(_ShownCommand(shown), outcome)


async def create_terminal(driver: AcpDriver, relayed: RelayedRequest) -> Reply:
    params = parse(relayed.request.params, CreateTerminal)
    argv = [params.command, *(params.args or ())]
    # Editors hand `command` to a shell as it is, so it may be a whole line.
    text = tool_actions.script_in(argv) or " ".join([params.command, *map(shlex.quote, argv[1:])])
    call = _new_call("execute", rawInput={"command": text, "cwd": params.cwd})
    settings = "".join(f"{shlex.quote(v.name)}={shlex.quote(v.value)} " for v in params.env or ())
    action = Command(settings + text, None if params.cwd == driver.cwd else params.cwd)
    for approval in driver.gate.one_use.subjects(_ShownCommand):
        commands = (s for s in tool_actions.suspects_of(approval.call, driver.cwd) if isinstance(s, Command))
        if any(shown.cwd == action.cwd and _is_same_command(shown.text, text, argv) for shown in commands):
            if _reuse(driver, approval, action) and not any(map(_changes_what_runs, params.env or ())):
                return await relayed.forward()
            break
    return await _through_gate(driver, relayed, as_run_by_agent(action), call)


async def read_file(driver: AcpDriver, relayed: RelayedRequest) -> Reply:
    """A read that the policy allows passes without a record, since agents read before every edit too."""
    path = os.path.join(driver.cwd, parse(relayed.request.params, ReadTextFile).path)  # noqa: PTH118
    action = Read(path)
    allowed = (c.allowed for c in driver.calls.all() if c.allowed and c.kind == "read" and not c.has_ended)
    was_allowed = any(Path(driver.cwd, p) == Path(path) for c in allowed for p in tool_actions.paths_of(c))
    if driver.gate.decide(action).verdict == "allow" or (was_allowed and not driver.gate.is_blocked(action)):
        return await relayed.forward()
    return await _through_gate(driver, relayed, action, _new_call("read", locations=[{"path": path}]))


async def write_file(driver: AcpDriver, relayed: RelayedRequest) -> Reply:
    params = parse(relayed.request.params, WriteTextFile)
    path = os.path.join(driver.cwd, params.path)  # noqa: PTH118
    call = _new_call("edit", locations=[{"path": path}])
    approval = await edits.approval_of(driver.session, path, params.content)
    if approval and _reuse(driver, approval, Edit((path,))):
        return await relayed.forward()
    if _accepted_in_advance(driver, Edit((path,))):
        if not driver.announced_as(call):  # which would be put on record when it ends
            await driver.gate.record_unasked(Edit((path,)), call.id)
        reply = await relayed.forward()
        await driver.session.checkpointing.record_step((path,))
        return reply
    shown = await edits.show(driver.session, (path,), [Diff(path, None, params.content)])
    return await _through_gate(driver, relayed, shown.action, call, shown.diffs)


def _reuse(driver: AcpDriver, approval: object, action: Action) -> bool:
    return bool(driver.broker.reuse(approval, action)) and not driver.broker.is_stopping


async def _through_gate(
    driver: AcpDriver,
    relayed: RelayedRequest,
    action: Action,
    call: AgentCall,
    diffs: Sequence[FileDiff] = (),
) -> Reply:
    announced = driver.announced_as(call) or call
    announced.advance("ask")
    refusal = RpcError(REQUEST_CANCELLED, "CANCELLED: the turn was stopped, so this did not run.")
    is_allowed = False
    try:
        with driver.broker.waiting(call, from_sub_agent=text_at(relayed.params, "sessionId") != driver.id):
            outcome = await driver.broker.ask(action, call, diffs)
            if outcome.approved:
                await driver.broker.mark_ran(outcome)
                announced.advance("allow")
                is_allowed = True
            else:
                refusal = RpcError(INTERNAL_ERROR, explain_refusal(outcome))
                relayed.after_reply = lambda: driver.after_refusal(outcome)
    finally:
        announced.advance("refuse")  # unless it was allowed
        driver.session.steps.close_drawn()
    if not is_allowed:
        raise refusal
    reply = await relayed.forward()
    if isinstance(action, Edit):  # a terminal's command has only just begun
        await driver.gate.end_step(call.id)
    return reply


def _new_call(kind: str, **fields: object) -> AgentCall:
    return AgentCall(fields={"kind": kind, **fields})


def _changes_what_runs(variable: NameValue) -> bool:
    """Whether the agent set a variable that runs other code. The yes was given without seeing it."""
    name, value = variable.name, variable.value
    is_usual = os.environ.get(name) == value or is_harmless_to_export(name, value)
    return not is_usual and bool(_LOADS_CODE.fullmatch(name) or not name.isidentifier())


def _is_same_command(shown: str, text: str, argv: list[str]) -> bool:
    with suppress(ValueError):
        words = shlex.split(shown)
        # A list of words can do no more than the line that it was split from.
        if tool_actions.script_in(words) == text or (words == argv and shlex.quote(argv[0]) == argv[0]):
            return True
    return shown == text


def _accepted_in_advance(driver: AcpDriver, edit: Edit) -> bool:
    """The person put the agent in a mode that accepts edits, and Sayso's `accept_edits` covers this one."""
    if driver.broker.is_stopping or not driver.modes.person_accepts_edits:
        return False
    return driver.gate.decide(edit, "accept_edits").verdict == "allow"
