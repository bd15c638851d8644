"""`test` and `check`: the live gate's decision on a command, which is neither run nor recorded."""

import argparse
import shlex
from pathlib import Path

import anyio
import msgspec
from msgspec.structs import replace

from acp_server.cli.output import print_json, print_table
from acp_server.cli.settings import current_settings
from core import platform
from core.config.settings import Settings
from core.errors import SaysoError
from core.gate.describe import presentable
from core.gate.policy_context import policy_context
from core.policy import selfcheck
from core.policy.actions import Command, describe_destination
from core.policy.confinement import Confinement
from core.policy.decide import decide
from core.policy.verdicts import Decision, Part, PolicyContext
from core.processes.supervisor import Supervisor
from core.store.state import State
from core.tasks import BackgroundTasks, task_group
from core.text.display import one_line
from core.text.redaction import redact

_EXIT_CODES = {"allow": 0, "ask-approval": 2, "hardline-deny": 3, "user-deny": 3, "plan-deny": 3}
_WIDEST_PART = 200


def _context_in(cwd: str, state: State, settings: Settings) -> PolicyContext:
    """The policy context that a new session in a folder would start with."""
    settings = settings.for_folder(cwd)
    context = policy_context(state, settings, cwd)
    return replace(context, can_confine=True, can_undo=True, has_proxy=platform.NAME == "linux")


def _as_on_this_machine(state: State, context: PolicyContext) -> tuple[PolicyContext, str]:
    """Test the sandbox as a session would. Returns the context that follows, and what is missing."""
    problem, has_proxy = anyio.run(_sandbox_problem, state, context)
    mode = "accept_edits" if problem and context.mode == "auto" else context.mode
    return replace(context, mode=mode, can_confine=not problem, has_proxy=has_proxy), problem


async def _sandbox_problem(state: State, context: PolicyContext) -> tuple[str, bool]:
    """Why commands cannot be confined, if so, and whether they would have a proxy."""
    from core.sandbox.session import Sandbox

    with Supervisor(state.home) as supervisor:
        async with task_group() as tasks:
            sandbox = Sandbox(state, supervisor, BackgroundTasks(tasks))
            try:
                if not (problem := await sandbox.problem([context.cwd], context.settings.sandbox)):
                    await sandbox.watched_files([context.cwd])
            except SaysoError as error:
                problem = str(error)
            has_proxy = sandbox.loopback is not None
            tasks.cancel_scope.cancel()
    return problem, has_proxy


def test(state: State, arguments: argparse.Namespace) -> int:
    command = _command(arguments.words)
    context = _context_in(str(Path.cwd()), state, current_settings(state.home))
    mode = arguments.mode or context.settings.agent.default_mode
    context, missing = replace(context, mode=mode), ""
    has_reviewer = bool((context.settings.reviewer.model or context.settings.model).name)
    decision = decide(Command(command), context)
    if mode == "auto" or decision.confinement or (decision.if_cleared and has_reviewer):
        context, missing = _as_on_this_machine(state, context)
        decision = decide(Command(command), context)
    decision = _redacted(decision)
    if arguments.json:
        scopes = [grant.label for grant in decision.grants]
        additions = {"grants": scopes, "mode": context.mode, "confined": decision.confinement is not None}
        print_json({"command": redact(command)} | msgspec.to_builtins(decision) | additions)
    else:
        _explain(decision, has_reviewer)
        if (missing and not decision.confinement) or mode != context.mode:
            result = f"`auto` acts as `{context.mode}`" if mode == "auto" else "It cannot run confined"
            print(f"\n{result} here, because {presentable(missing)}.")
        if decision.confinement or (context.mode == "auto" and decision.verdict in ("allow", "ask-approval")):
            print(f"\n{_where(decision.confinement, context)}")
    return _EXIT_CODES[decision.verdict]


def _where(confinement: Confinement | None, context: PolicyContext) -> str:
    if confinement is None:
        return "It would run outside the sandbox."
    network = "with the network" if confinement.network else "without the network"
    if context.has_proxy:
        listed = context.settings.sandbox
        reached = dict.fromkeys((*listed.hosts, *listed.ports, *confinement.destinations))
        names = ", ".join(map(describe_destination, reached))
        network = f"and reach {names}. Any other host" if names else "and any host"
        network += " needs consent when it connects"
    secrets = (
        f" It could read {presentable(', '.join(confinement.readable))}." if confinement.readable else ""
    )
    calls = confinement.describe_outside()
    outside = calls and f" Only {calls} would run outside, with none of the workspace's code."
    return f"It would run confined, {network}.{secrets}{outside}"


def _command(words: list[str]) -> str:
    if not "".join(words).strip():
        raise SaysoError("Give a command: sayso approvals test -- 'git status'")
    if len(words) == 1:
        return words[0]
    # A word with a space in it must have been quoted. `&&` or `*` is meant as the shell would take it.
    return " ".join(word if word.split() == [word] else shlex.quote(word) for word in words)


def _redacted(decision: Decision) -> Decision:
    parts = tuple(Part(redact(p.text), p.risk, p.rule, redact(p.reason), p.granted) for p in decision.parts)
    if confinement := decision.confinement:  # the parts show the rest of each call
        calls = tuple(replace(each, words=each.words[:2], files=()) for each in confinement.outside)
        decision = replace(decision, confinement=replace(confinement, outside=calls))
    return replace(decision, rule=redact(decision.rule), reason=redact(decision.reason), parts=parts)


def _explain(decision: Decision, has_reviewer: bool) -> None:
    print(f"{decision.verdict}: {presentable(decision.reason)}")
    print(f"risk: {decision.risk}, rule: {presentable(decision.rule)}\n")
    rows = [
        (part.risk, part.rule, "granted" if part.granted else "-", one_line(part.text, _WIDEST_PART))
        for part in decision.parts
    ]
    print_table([("RISK", "RULE", "CONSENT", "PART"), *rows], indent="  ")
    if decision.verdict == "ask-approval":
        scope = ", ".join(grant.label for grant in decision.grants)
        print(f"\nA grant would cover: {scope}" if scope else "\nIt can be allowed only once.")
    if decision.reviewable and has_reviewer:
        how = " to run confined, after a checkpoint" if decision.if_cleared else ""
        print(f"The reviewer would see it first, and may allow it{how}.")


def check(state: State, _: argparse.Namespace) -> int:
    settings = current_settings(state.home)
    context = _context_in(str(Path.cwd()), state, settings)
    groups = {
        "The rules' examples": list(selfcheck.check_examples()),
        "Your approvals.expect": list(selfcheck.check_expectations(context)),
        "Your globs": list(selfcheck.check_globs(settings)),
    }
    for name, project in settings.projects.items():
        there = _context_in(project.folder, state, settings)
        groups[f"The project {presentable(name)}"] = list(selfcheck.check_project(project, there))
    for title, checks in groups.items():
        failed = [each for each in checks if each.problem]
        print(f"{title}: {len(checks) - len(failed)} of {len(checks)} pass" if checks else f"{title}: none")
        for each in failed:
            print(f"  {one_line(presentable(each.subject))}\n    {presentable(each.problem)}")
    for project in settings.projects.values():
        if not Path(project.folder).is_dir():
            print(f"The project {presentable(project.folder)} is not a folder on this machine.")
    if lapsed := [stored.grant for stored in state.grants.all() if selfcheck.has_lapsed(stored.grant)]:
        print(
            "These grants were too wide, and have lapsed. `sayso approvals revoke` removes one from the list:"
        )
        print("\n".join(f"  {presentable(grant.label)}" for grant in lapsed))
    return int(any(each.problem for checks in groups.values() for each in checks))
