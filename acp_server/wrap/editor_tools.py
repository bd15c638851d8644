"""`terminal/create` and `fs/write_text_file`: steps that the agent has the editor carry out.

What was just allowed goes through unless a rule forbids it. Anything else is a new action for the gate.
"""

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

from acp_server.wire.acp import InSession, Json, Message
from acp_server.wire.frames import INTERNAL_ERROR, REQUEST_CANCELLED, RpcError, parse
from acp_server.wrap import shapes
from acp_server.wrap.calls import Call
from acp_server.wrap.lane import Passage, Reply
from acp_server.wrap.loose import text_at
from acp_server.wrap.session import Session
from core.gate.for_model import explain_refusal
from core.policy.actions import Action, Command, Edit
from core.policy.rules.variables import is_harmless_to_export

_LARGEST_DIFFED_BYTES = 2**20
# These make a program run other code than its command line says.
_LOADS_CODE = re.compile(
    r"(LD|DYLD|BASH)_.*|.*(PATH|_OPTIONS|_COMMAND|PAGER|EDITOR|ASKPASS)|ENV|HOME|ZDOTDIR|SHELLOPTS|PS4|LESSOPEN"
    r"|GIT_(CONFIG.*|SSH|DIR|EXTERNAL_DIFF)|PYTHON(HOME|STARTUP)|(PERL5|RUBY)(OPT|LIB)|XDG_CONFIG_HOME"
)


class _Variable(Message, frozen=True):
    name: str
    value: str


class _CreateTerminal(InSession, frozen=True):
    command: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    cwd: str | None = None


class _WriteFile(InSession, frozen=True):
    path: str
    content: str


async def create_terminal(session: Session, passage: Passage) -> Reply:
    params = parse(passage.request.params, _CreateTerminal)
    argv = [params.command, *(params.args or ())]
    # Editors hand `command` to a shell as it is, so it may be a whole line.
    text = shapes.script_in(argv) or " ".join([params.command, *map(shlex.quote, argv[1:])])
    call = _new_call("execute", rawInput={"command": text, "cwd": params.cwd})
    settings = "".join(f"{shlex.quote(v.name)}={shlex.quote(v.value)} " for v in params.env or ())
    action = Command(settings + text, None if params.cwd == session.cwd else params.cwd)
    for allowed in session.just_allowed:
        commands = (s for s in shapes.suspects_of(allowed, session.cwd) if isinstance(s, Command))
        if any(shown.cwd == action.cwd and _is_same_command(shown.text, text, argv) for shown in commands):
            session.just_allowed.remove(allowed)
            if any(map(_changes_what_runs, params.env or ())):
                break
            return await _unless_forbidden(session, passage, action, call)
    return await _through_gate(session, passage, action, call)


async def write_file(session: Session, passage: Passage) -> Reply:
    params = parse(passage.request.params, _WriteFile)
    path = os.path.join(session.cwd, params.path)  # noqa: PTH118
    call = _new_call("edit", locations=[{"path": path}])
    for allowed in session.just_allowed:
        if _covers(allowed, session.cwd, path, params.content):
            allowed.written.add(path)
            return await _unless_forbidden(session, passage, Edit((path,)), call)
    if _accepted_in_advance(session, Edit((path,))):
        if not session.announced_as(call):  # which would be put on record when it ends
            await session.desk.gate.record_unasked(Edit((path,)), call.id)
        return await passage.forward()
    diff = {"type": "diff", "path": path, "oldText": _text_on_disk(path), "newText": params.content}
    call.merge({"content": [diff]})
    return await _through_gate(session, passage, shapes.action_of(call, session.cwd), call)


async def _unless_forbidden(session: Session, passage: Passage, action: Action, call: Call) -> Reply:
    if session.turns.is_stopping or session.consent.is_forbidden(action):
        return await _through_gate(session, passage, action, call)
    return await passage.forward()


async def _through_gate(session: Session, passage: Passage, action: Action, call: Call) -> Reply:
    announced = session.announced_as(call) or call
    announced.standing = "asking"
    refusal = RpcError(REQUEST_CANCELLED, "CANCELLED: the turn was stopped, so this did not run.")
    is_allowed = False
    try:
        with session.turns.waiting(call, is_sub_agents=text_at(passage.params, "sessionId") != session.id):
            outcome = await session.consent.ask(action, call)
            if outcome.approved:
                await session.consent.mark_ran(outcome)
                is_allowed = True
            else:
                refusal = RpcError(INTERNAL_ERROR, explain_refusal(outcome))
                passage.afterwards = lambda: session.after_refusal(outcome)
    finally:
        # Sayso has seen to this step, so nothing that the agent says of it is news.
        announced.standing = "allowed"
        session.desk.cards.close_drawn()
    if not is_allowed:
        raise refusal
    return await passage.forward()


def _new_call(kind: str, **fields: object) -> Call:
    return Call(f"call_{os.urandom(6).hex()}", {"kind": kind, **fields})


def _changes_what_runs(variable: _Variable) -> bool:
    """The yes was given without seeing the environment. What the agent only inherited is the person's."""
    name, value = variable.name, variable.value
    is_usual = os.environ.get(name) == value or is_harmless_to_export(name, value)
    return not is_usual and bool(_LOADS_CODE.fullmatch(name) or not name.isidentifier())


def _is_same_command(shown: str, text: str, argv: list[str]) -> bool:
    with suppress(ValueError):
        words = shlex.split(shown)
        # A list of words can do no more than the line that it was split from.
        if shapes.script_in(words) == text or (words == argv and shlex.quote(argv[0]) == argv[0]):
            return True
    return shown == text


def _covers(allowed: Call, cwd: str, path: str, content: str) -> bool:
    """Whether an allowed edit is to this file, is not yet written, and showed text that is in `content`."""

    def is_here(other: str) -> bool:
        return Path(cwd, other) == Path(path)

    if allowed.kind != "edit" or path in allowed.written:
        return False
    shown: list[Json] = [diff for diff in shapes.diffs_of(allowed) if is_here(text_at(diff, "path"))]
    written = "".join(content.split())  # agents mend line endings and indentation
    texts = ["".join(text_at(diff, "newText").split()) for diff in shown]
    is_new_file = len(shown) == 1 and not text_at(shown[0], "oldText") and not os.path.lexists(path)
    is_as_shown = texts == [written] if is_new_file else all(text in written for text in texts)
    return is_as_shown and any(map(is_here, shapes.paths_of(allowed)))


def _accepted_in_advance(session: Session, edit: Edit) -> bool:
    """The person put the agent in a mode that accepts edits, and Sayso's `accept_edits` covers this one."""
    if session.turns.is_stopping or not session.modes.person_accepts_edits:
        return False
    return session.desk.gate.decide(edit, "accept_edits").verdict == "allow"


def _text_on_disk(path: str) -> str | None:
    with suppress(OSError, ValueError):
        file = Path(path)
        if file.is_file() and file.stat().st_size <= _LARGEST_DIFFED_BYTES:
            return file.read_text(encoding="utf-8", errors="replace")
    return None
