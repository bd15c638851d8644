"""Answers a session's hook calls from its gate."""

from contextlib import suppress
from typing import NamedTuple

import anyio
from msgspec.structs import replace

from acp_server.wire.acp import Implementation, Json
from acp_server.wrap import edits, tool_actions
from acp_server.wrap.agent_settings.base import AgentSettings
from acp_server.wrap.broker import ApprovalBroker
from acp_server.wrap.calls import AgentCall, AgentCalls
from acp_server.wrap.dialects import is_memory_recall
from acp_server.wrap.hooks.base import AnyHook, HookedStep, is_only_network, pre_tool_output
from acp_server.wrap.hooks.server import Run
from acp_server.wrap.hooks.shell_prefix import AllowedCommand, ShellPrefix
from acp_server.wrap.json_access import merged, object_at, text_at
from core.errors import SaysoError
from core.gate.approval import confinement_of
from core.gate.context import new_call_id
from core.gate.describe import presentable
from core.gate.for_model import explain_refusal
from core.jsonrpc.peer import Peer
from core.policy.actions import Action, Command, Edit
from core.policy.confinement import how_confined
from core.prompts import Outcome
from core.session.events import FileDiff
from core.session.session import Session
from core.session.shell import locate
from core.text.display import code_span

_CANNOT_CONFINE = "Sayso cannot confine this agent's commands"
_BYPASSED = (
    "The agent has taken a step without calling Sayso's hook, so it was stopped. Load this session again or "
    "start a new one, and it runs under stricter settings that need no hook."
)
_LONGEST_PATH = 300


class _Allowed(NamedTuple):
    """A one-use approval of the permission request that may follow a hook's yes."""

    call: AgentCall


class SessionHook:
    """Puts each step to the gate. After a yes the agent's own rules still apply, and it may still ask."""

    def __init__(self, session: Session, broker: ApprovalBroker, calls: AgentCalls) -> None:
        self._session = session
        self._gate = session.gate
        self._broker = broker
        self._calls = calls
        # None if the agent has no hook, or is known not to call it.
        self.in_use: AnyHook | None = None
        # Why the agent must not work on in this session, as it was opened.
        self.failure = ""
        # The agent's own mode when its turn began.
        self.agent_mode = ""
        self._own = AgentSettings()
        # The calls that the hook has allowed in this turn, each with what the gate was asked.
        self._allowed: dict[AgentCall, Action] = {}
        # Their records, for as long as the agent's own request could still stop them.
        self._records: dict[AgentCall, str] = {}
        self._was_called = False
        self._prefix = ShellPrefix(session)
        self._set_standing_problem(_CANNOT_CONFINE)

    def follow(self, own: AgentSettings) -> None:
        """Keep to the user's own settings for the agent, as they were when the session opened."""
        self._own = own
        for source, cause in own.unreadable.items():
            self._session.warn(
                f"Sayso cannot read the agent's settings in {code_span(presentable(source), _LONGEST_PATH)} "
                f"({presentable(cause)}). Until you mend that and start a new session, you are asked about "
                "every command, and `auto` is not used."
            )

    async def start(self, hook: AnyHook, peer: Peer, agent: Implementation) -> None:
        """Count on the hook, unless the agent turns out not to call it in the session that it has opened."""
        if source := self._own.hooks_off_in:
            problem = f"hooks are off because of {code_span(presentable(source), _LONGEST_PATH)}"
        elif hook.was_bypassed:
            problem = "it has taken a step without calling it"
        else:
            problem = await hook.problem(peer, agent, self._gate.cwd)
        self.in_use, self.failure = None if problem else hook, ""
        self._gate.update(replace(self._gate.context, has_own_sandbox=hook.has_own_sandbox and not problem))
        self._set_standing_problem(
            f"Sayso's hook is not in force: {problem}" if problem else self._own.confinement_problem
        )
        if problem:
            name = presentable(f"{agent.name} {agent.version or ''}").strip() or "this agent"
            self._session.warn(
                f"Sayso's hook is not in force for {name}: {problem}. It now runs under stricter settings, "
                "but what it still does without asking is only recorded afterwards, even if a rule denies it."
            )

    def saw_step(self, call: AgentCall) -> None:
        """Stop the agent if it has asked about a step, or taken one, and has never called its hook."""
        is_hooked = call.kind in ("execute", "edit", "read") and not is_memory_recall(call.fields)
        if is_hooked and self.in_use and not (self._was_called or self.failure):
            self.in_use.was_bypassed, self.failure = True, _BYPASSED
            self._session.warn(_BYPASSED)
            self._session.interrupt("forbidden", _BYPASSED)

    def end_turn(self) -> None:
        self._prefix.end_turn()
        self._allowed.clear()
        self._records.clear()
        self._set_confinement_problem(self._standing_problem)

    async def answer(self, hook: AnyHook, request: Json) -> Json:
        """What the hook is to print."""
        event = object_at(request, "event")
        if event.get("hook_event_name") == "ConfigChange":
            return self._settings_changed(event)
        self._was_called = True
        given = object_at(event, "tool_input")
        is_builtin = not text_at(event, "tool_name").startswith("mcp__")
        paths = {key: text_at(given, key) for key in hook.path_keys if is_builtin and text_at(given, key)}
        located = given | {key: locate(self._session, path) for key, path in paths.items()}
        event = event if located == given else event | {"tool_input": located}
        if not (step := await hook.step_in(event, self._own)):
            return {}
        if reason := await self._refusal_of(hook, step, request):
            return pre_tool_output("deny", reason)
        redirected = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": located}}
        return dict(merged(hook.approval(self._own), {} if located == given else redirected))

    def with_own_rules(self, call: AgentCall, action: Action) -> Action:
        """Mark the action of a permission request for a person, if the user's own settings led to it."""
        hook, allowed = self.in_use, self._allowed.get(call)
        text = "\n".join([call.reported.name, call.title, *tool_actions.paths_of(call)])
        text += f"\n{tool_actions.command_of(call) or text_at(call.input, 'url')}"
        reason = self._own.ask_reason(call.kind, text)
        if hook and allowed and hook.approval(self._own):
            reason = "The agent's own rules or hooks ask about this."
        if not reason:
            return action
        if hook and isinstance(allowed, Command) and isinstance(action, Command):
            runs_as_allowed = call.stays_in_sandbox or not hook.has_own_sandbox
            action = allowed if runs_as_allowed and allowed.text == action.text else action
        return replace(action, ask_reason=reason)

    def has_allowed(self, call: AgentCall, action: Action, extra_permissions: object) -> bool:
        """Whether a permission request is for no more than the hook has allowed. That yes is then used up."""
        outcome = self._broker.reuse(_Allowed(call), action)
        if not (outcome and call.allowed and tool_actions.repeats(call, call.allowed, self._gate.cwd)):
            return False
        if action.ask_reason and not outcome.was_asked:
            return False
        confinement = confinement_of(outcome)
        if confinement and self.in_use and self.in_use.has_own_sandbox:
            if extra_permissions:
                return confinement.network and is_only_network(extra_permissions)
            return call.stays_in_sandbox
        return call.allowed.kind == "execute" or not extra_permissions

    async def request_ended(self, call: AgentCall) -> None:
        """If the agent's own request got no yes, correct the hook's record, which says that the step ran."""
        if (record := self._records.pop(call, "")) and call.approval_state == "refused":
            with anyio.move_on_after(1, shield=True), suppress(SaysoError):
                await self._session.runtime.state.ledger.mark_not_run(record)

    async def run_script(self, request: Json, run: Run) -> Json:
        """Answer Claude's shell prefix. Raises SaysoError, and then the script does not run."""
        is_gated = self._was_called or any(call.allowed for call in self._calls.all())
        return await self._prefix.run(request, run, self._own, is_gated=is_gated)

    async def _refusal_of(self, hook: AnyHook, step: HookedStep, request: Json) -> str:
        """What to tell the model. Empty if the step may go ahead."""
        event = object_at(request, "event")
        shown = AgentCall(text_at(event, "tool_use_id") or new_call_id(), step.fields)
        if step.only_block:
            action = tool_actions.action_of(shown, self._gate.cwd)
            rule = (await self._gate.decide_without_blocking(action)).rule
            if not (self._gate.is_blocked(action) or rule.startswith("approvals.ask")):
                return ""
        call = self._calls.announce(self._gate.id, shown)
        try:
            with self._broker.waiting(call, from_sub_agent=True):
                if shown.kind == "execute":
                    await self._check_confinement(hook, request)
                outcome = await self._ask(step, shown, call)
                if not outcome.approved:
                    self._broker.pause_if_tripped()
                return "" if outcome.approved else explain_refusal(outcome)
            return "CANCELLED: the turn was stopped, so this did not run."
        except SaysoError as error:
            self._session.warn(f"The agent was told no. {error}")
            raise
        except anyio.get_cancelled_exc_class():
            if self._session.turn and not (hook.fails_closed(request) or self._broker.is_stopping):
                self._session.warn("The agent's hook ended before it had an answer, so the turn is stopped.")
                self._session.interrupt("needs_person")
            raise

    async def _ask(self, step: HookedStep, shown: AgentCall, call: AgentCall) -> Outcome:
        action = tool_actions.action_of(shown, self._gate.cwd)
        diffs: list[FileDiff] = []
        kept: list[object] = [_Allowed(call)]
        ask_reason = step.ask_reason
        if isinstance(action, Command):
            confinement = (await self._gate.decide_without_blocking(action)).confinement
            if confinement and confinement.searched and await self._would_meet_secret(action):
                ask_reason = "It searches outside the workspace, where the agent's sandbox hides no secrets."
            if not (step.needs_only_network and confinement and confinement.network):
                action = replace(action, unconfined=step.unconfined)
        elif isinstance(action, Edit) and step.patch and not shown.diffs:
            action = Edit(action.paths, step.patch)
        elif isinstance(action, Edit):
            edit = await edits.show_call(self._session, action.paths, shown)
            action, diffs, kept = edit.action, [*edit.diffs], [*kept, *edit.rewrites]
        command = tool_actions.command_of(shown)
        ask_reason = ask_reason or (self._own.command_ask_reason(command) if command else "")
        outcome = await self._broker.ask(replace(action, ask_reason=ask_reason), call, diffs)
        if outcome.approved:
            self._allowed[call] = action
            # An agent with its own sandbox may ask only after it has tried the command there.
            if not (self.in_use and self.in_use.has_own_sandbox):
                self._records[call] = outcome.id
            await self._broker.mark_ran(outcome)
            call.allowed, call.stays_in_sandbox = shown, step.stays_in_sandbox
            call.advance("allow")
            for approval in kept:
                self._gate.one_use.keep(approval, outcome)
            if command:
                confinement = confinement_of(outcome)
                self._prefix.expected.append(AllowedCommand(command, confinement, call))
                call.is_confined = how_confined(confinement) if self._gate.mode == "auto" else None
        return outcome

    async def _would_meet_secret(self, search: Command) -> bool:
        """Whether a search would find a secret in the agent's own sandbox, which is fixed as that starts."""
        if not (self.in_use and self.in_use.has_own_sandbox):
            return False
        decision = await self._gate.decide_without_blocking(replace(search, unconfined="yes"), "default")
        return any(part.rule == "secret-search" for part in decision.parts)

    async def _check_confinement(self, hook: AnyHook, request: Json) -> None:
        gate = self._gate
        if not self._standing_problem:
            self._set_confinement_problem(
                await hook.cannot_confine(request, self.agent_mode, gate.context.folders, gate.settings)
            )
        await gate.check_mode()

    def _settings_changed(self, event: Json) -> Json:
        """A confined command could give the agent a hook of its own, which would run unconfined."""
        if self._gate.context.mode != "auto" or event.get("source") == "user_settings":
            return {}
        return {
            "decision": "block",
            "reason": "In Sayso's `auto` mode, a project's settings are not reloaded.",
        }

    def _set_standing_problem(self, problem: str) -> None:
        """Note why none of the session's commands can be confined."""
        self._standing_problem = problem
        self._set_confinement_problem(problem)

    def _set_confinement_problem(self, problem: str) -> None:
        self._gate.update(replace(self._gate.context, cannot_confine=problem))
