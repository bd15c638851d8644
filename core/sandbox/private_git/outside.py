"""Runs a fetch, a push or `gh` outside the sandbox, for a command that stays inside.

The command finds a stand-in first on its PATH, which passes each call here. The policy decides on that call
as it was really made. Nothing goes outside with it but its arguments and copies of the files that it sends.
"""

import hmac
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import anyio
import msgspec
from anyio.abc import ByteReceiveStream, ByteStream
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.to_thread import run_sync
from msgspec.structs import replace

from core.errors import SaysoError
from core.files.reading import read_small_file
from core.git import NO_PROGRAMS, Checkout, as_variables
from core.policy.actions import Command
from core.policy.confinement import OutsideCall
from core.policy.credentials import without_logins
from core.policy.verdicts import Decision
from core.processes.programs import find_program, path_without
from core.processes.spec import CommandSpec
from core.processes.supervisor import Supervisor, environment_without
from core.sandbox.command import FIND_STAND_INS
from core.sandbox.hints import LIKE_A_REFUSAL
from core.sandbox.layout import Mount
from core.sandbox.limits import MARK
from core.sandbox.loopback import Loopback
from core.sandbox.paths import STAND_INS, is_within
from core.sandbox.private_git.session import GitUse, Repositories
from core.sandbox.streams import serve
from core.tasks import task_group
from core.text.display import code_span

_STAND_IN = (
    os.path.realpath(sys.executable),
    "-I",
    "-S",
    str(Path(__file__).resolve().with_name("stand_in.py")),
)
# Once this file is among the stand-ins, the policy sees the command's local calls of git too.
_STOPPED = "stopped"
_SCRIPTS = {
    "gh": 'exec {stand_in} {real} gh "$@"',
    "git": f'[ "$GIT_EXEC_PATH" = {STAND_INS} ] && unset GIT_EXEC_PATH\n'
    f'[ -e {STAND_INS}/{_STOPPED} ] && exec {{stand_in}} {{real}} git "$@"\n'
    'case " $* " in *" fetch "* | *" pull "* | *" push "* | *" ls-remote "*)\n'
    '  exec {stand_in} {real} git "$@"\nesac\nexec {real} "$@"',
}
_NO_PASSWORD = 'case $2 in *://*@*) set -- "$1" "${2%%://*}://${2##*@}" ;; esac'
# Like git, a shell runs a script that has no `#!` line.
_RUN_HOOK = ("/bin/sh", "-c", '"$0" "$@"')
# A shell's exit codes for a program that it cannot find or start.
_COULD_NOT_START = ("126", "127")
_HOOK_FAILED = (
    "It failed in the sandbox, in a way that suggests that it needs more than that allows. It will run "
    "outside, with whatever it starts from the workspace, and the push follows if it passes."
)
_AFTER_FETCH = (
    "The fetch worked, but was made to fail, because what it brought cannot be applied in the sandbox. "
    "Run it again, and the user will be asked."
)
_NOBODY_TO_ASK = {
    "GIT_TERMINAL_PROMPT": "0",
    "GH_PROMPT_DISABLED": "1",
    "GH_PAGER": "cat",
    "GH_EDITOR": "false",
}
_MOST_CALLS = 8
_LINGER_SECONDS = 0.5
_SHOWN_CHARACTERS = 2**14
_LONGEST_LINE = 200 * 2**20
_BROKEN = (anyio.IncompleteRead, anyio.DelimiterNotFound, anyio.BrokenResourceError, ValueError)


class _Request(msgspec.Struct):
    argv: list[str]
    cwd: str
    env: dict[str, str]


class _Caller:
    """The stand-in that has made a call."""

    def __init__(self, stream: ByteStream) -> None:
        self._stream = stream
        self._lines = BufferedByteReceiveStream(stream)
        self._sending = anyio.Lock()
        # The end of what it was shown.
        self.shown = ""

    async def line(self, limit: int = _LONGEST_LINE) -> bytes:
        return await self._lines.receive_until(b"\n", limit)

    async def tell(self, message: Mapping[str, object]) -> None:
        async with self._sending:
            await self._stream.send(f"{json.dumps(message)}\n".encode())

    async def read(self, path: str) -> bytes:
        await self.tell({"read": path})
        return msgspec.json.decode(await self.line(), type=str).encode("latin-1")

    async def show(self, output: ByteReceiveStream, descriptor: int) -> None:
        async for data in output:
            text = data.decode("latin-1")
            # Git's messages may quote a remote's URL whole.
            text = without_logins(text) if descriptor == 2 else text
            self.shown = (self.shown + text)[-_SHOWN_CHARACTERS:]
            await self.tell({"print": text, "to": descriptor})


class Outside:
    """Answers the stand-ins of one command."""

    def __init__(
        self, use: GitUse, repositories: Repositories, supervisor: Supervisor, writable: Collection[str]
    ) -> None:
        """No program is taken from the `writable` folders."""
        self._use = use
        self._repositories = repositories
        self._supervisor = supervisor
        self._programs = {name: found for name in _SCRIPTS if (found := find_program(name, writable))}
        self._env = (
            environment_without(use.command.spec.unset) | _NOBODY_TO_ASK | {"PATH": path_without(writable)}
        )
        self._token = os.urandom(16).hex()
        self._stopped: Path

    @asynccontextmanager
    async def serving(self, loopback: Loopback) -> AsyncIterator[None]:
        """Give the command its stand-ins, and answer them until the block ends."""
        command, folder = self._use.command, self._repositories.folder
        with tempfile.TemporaryDirectory(dir=folder) as scripts:
            self._use.mounts.append(Mount(scripts, STAND_INS))
            self._stopped = Path(scripts, _STOPPED)
            async with task_group() as tasks:
                listener = await loopback.listen()
                tasks.start_soon(serve, listener, self._answer, anyio.Semaphore(_MOST_CALLS))
                self._write_stand_ins(Path(scripts), listener.getsockname()[1])
                argv = ("/bin/sh", "-c", f'{FIND_STAND_INS} exec "$@"', "sh", *command.spec.argv)
                command.spec = replace(command.spec, argv=argv)
                yield
                tasks.cancel_scope.cancel()

    def _write_stand_ins(self, folder: Path, port: int) -> None:
        # In a file, since other commands can read this one's arguments, and those of its hooks.
        (folder / "address").write_text(f"{port} {self._token}")
        stand_in = shlex.join((*_STAND_IN, f"{STAND_INS}/address"))
        for name, real in self._programs.items():
            _write_script(folder / name, _SCRIPTS[name].format(stand_in=stand_in, real=shlex.quote(real)))

    async def _answer(self, stream: ByteStream) -> None:
        caller = _Caller(stream)
        with suppress(*_BROKEN), tempfile.TemporaryDirectory(dir=self._repositories.folder) as scratch:
            if not hmac.compare_digest(await caller.line(100), self._token.encode()):
                return
            request = msgspec.convert(json.loads(await caller.line(2**22)), _Request)
            try:
                await caller.tell(await self._carry_out(request, caller, Path(scratch)))
            except (SaysoError, OSError) as error:
                text = f"Sayso did not run this outside the sandbox: {error}\n"
                await caller.tell({"print": text.encode(errors="replace").decode("latin-1"), "to": 2})
                await caller.tell({"exit": 1})

    async def _carry_out(self, request: _Request, caller: _Caller, scratch: Path) -> Mapping[str, object]:
        """Returns the last message for the stand-in."""
        use, inside = self._use, {"run_inside": request.env}
        # `git pull` adds this flag, which would let a fetch move the branch that is checked out.
        text = shlex.join(word for word in request.argv if word != "--update-head-ok")
        # First, since the policy reads the real repository, as for the branch that a push sends.
        is_imported = await self._repositories.sync(use)
        decision = use.consent.decide(Command(text, request.cwd))
        if not decision.confinement:
            if self._stopped.exists():  # as the merge in `git fetch; git merge`, which would fail half way
                raise SaysoError("it needs the user's yes, and cannot work inside.")
            use.obstacles.append(f"{code_span(text)} could not leave the sandbox by itself")
        if not (decision.confinement and len(decision.confinement.outside) == 1):
            return inside
        [call] = decision.confinement.outside
        around = [each for each in use.checkouts if is_within(call.folder, [each.top])]
        checkout = max(around, key=lambda each: len(each.top), default=None)
        is_git = call.words[0] == "git"
        if is_git and not (checkout and call.remote in ("", *await self._remotes(checkout))):
            return inside
        if call.words[1] == "pull":  # which then calls the stand-in for its fetch
            return {"run_inside": request.env | {"GIT_EXEC_PATH": STAND_INS}}
        self._check_consent(call, decision)
        if is_git and checkout:
            await self._check_remotes(checkout)
        if not is_imported:
            raise SaysoError("what git did before it has not reached the repository.")
        argv = await self._argv(call, caller, scratch)
        env = await self._environment(call, checkout, scratch)
        run = partial(self._run, argv, env, checkout.top if checkout else str(scratch), caller)
        hook = (
            checkout
            and call.words[1] == "push"
            and await self._confine_pre_push(checkout, request.env, scratch)
        )
        code = await run()
        if hook and await self._lets_out_pre_push(hook, scratch, caller.shown):
            code = await run()
        elif call.kind != "read":
            use.note(f"Only {code_span(f'{call.words[0]} {call.words[1]}')} ran outside the sandbox.")
        if not (scratch / "pre-push.failed").exists():
            use.command.printed_outside.update(os.fsdecode(caller.shown.encode("latin-1")).splitlines())
        await self._repositories.sync(use, refresh=True)
        return {"exit": code or int(call.words[1] == "fetch" and self._must_stop_after_fetch())}

    def _must_stop_after_fetch(self) -> bool:
        """Whether what has arrived keeps the command from going on confined, as a changed secret does."""
        command = self._use.command
        if self._use.consent.decide(Command(command.text, command.spec.cwd)).confinement:
            return False
        self._use.note(_AFTER_FETCH)
        self._stopped.touch()
        return True

    def _check_consent(self, call: OutsideCall, decision: Decision) -> None:
        """Raise SaysoError unless the policy allows the call, or it was allowed as a part of its command."""
        shown = self._use.command.confinement.outside
        if decision.rule.startswith("approvals.ask"):  # which may have missed a word that was not known yet
            shown = tuple(each for each in shown if None not in each.words)
        could_be_asked = decision.verdict in ("ask-approval", "unattended-deny")
        if decision.verdict != "allow" and not (could_be_asked and any(each.covers(call) for each in shown)):
            raise SaysoError("it is not what was allowed. Spell it out in a command of its own.")

    async def _check_remotes(self, checkout: Checkout) -> None:
        """Raise SaysoError unless they are the person's. No grant was given for one that a command names."""
        if checkout.common not in (trusted := self._repositories.trusted):
            remotes = await run_sync(self._repositories.git.at(checkout).run, "remote", "-v")
            reason = f"A command may have made the repository in {code_span(checkout.top)}, and chosen them."
            if not await self._use.consent.agrees("Use these remotes", remotes, reason, needs_person=True):
                raise SaysoError("a command may have made this repository, and its remotes got no yes.")
            trusted.add(checkout.common)

    async def _argv(self, call: OutsideCall, caller: _Caller, scratch: Path) -> list[str]:
        name, *words = map(str, call.words)
        if name not in self._programs:
            raise SaysoError(f"`{name}` is not installed.")
        argv = [self._programs[name], *words]
        for place, path in call.files:
            (copy := scratch / f"file-{place}").write_bytes(await caller.read(path))
            argv[place] = f"{argv[place].removesuffix(path)}{copy}"
        if name == "git" and words[0] != "ls-remote":  # a command may have made a submodule's folder
            argv.insert(2, "--no-recurse-submodules")
        return argv

    async def _environment(
        self, call: OutsideCall, checkout: Checkout | None, scratch: Path
    ) -> dict[str, str]:
        settings, env = {**NO_PROGRAMS, "protocol.ext.allow": "never"}, dict(self._env)
        if checkout is None:
            env["GIT_CEILING_DIRECTORIES"] = str(scratch.parent)
        else:
            env |= {"GIT_DIR": checkout.folder, "GIT_WORK_TREE": checkout.top}
            settings |= await self._tracking(checkout, call)
        if call.words[1] == "push":
            settings["core.hooksPath"] = str(scratch)
        return env | as_variables(settings, int(env.get("GIT_CONFIG_COUNT") or 0))

    async def _tracking(self, checkout: Checkout, call: OutsideCall) -> dict[str, str]:
        """The settings of the branches that track another only in the sandbox. None redirects a push.

        Raises SaysoError if a push would then go to another remote than the command takes it to.
        """
        private, settings = self._repositories.private(checkout), dict[str, str]()
        remotes, is_push = await self._remotes(checkout), call.words[1] == "push"
        git = self._repositories.git.at(checkout)
        for branch, remote, merge in private.added_upstreams() if private else ():
            is_implied = branch == call.branch and not call.remote and remote != "origin"
            if is_implied and not await run_sync(git.text_or_empty, "config", "remote.pushDefault"):
                example = code_span(f"git push {remote} {branch}")
                raise SaysoError(f"only the sandbox knows this branch's remote. Name it, as in {example}.")
            is_harmless = not is_push or (remote, merge) == ("origin", f"refs/heads/{branch}")
            if is_harmless and merge.startswith("refs/heads/") and remote in remotes:
                settings |= {f"branch.{branch}.remote": remote, f"branch.{branch}.merge": merge}
        return settings

    async def _confine_pre_push(self, checkout: Checkout, env: Mapping[str, str], hooks: Path) -> str:
        """Put a hook in `hooks` that runs the repository's own confined. Returns that one's path, if any."""
        hook = f"{await run_sync(self._repositories.git.hooks_folder, checkout)}/pre-push"
        if not os.access(hook, os.X_OK):
            return ""
        argv = ("/usr/bin/env", "-i", *map("=".join, env.items()), *_RUN_HOOK, hook)
        confined = await self._use.confine(CommandSpec(argv, checkout.top), self._use.mounts)
        marked = shlex.join((f"{MARK}={self._use.command.spec.env[MARK]}", *confined.argv))
        line = f'env -i {marked} "$@" || {{ echo $? > "$0.failed"; exit 1; }}'
        _write_script(hooks / "pre-push", f"{_NO_PASSWORD}\n{line}")
        return hook

    async def _lets_out_pre_push(self, hook: str, hooks: Path, output: str) -> bool:
        """If the sandbox seems to have stopped the hook, ask. After a yes, `hooks` runs it outside."""
        if not (code := read_small_file(f"{hooks}/pre-push.failed").strip()):
            return False
        if code not in _COULD_NOT_START and not LIKE_A_REFUSAL.search(output):
            self._use.obstacles.append("the `pre-push` hook ran in the sandbox")
            return False
        title = "Run `pre-push` outside the sandbox"
        if is_allowed := await self._use.consent.agrees(title, hook, _HOOK_FAILED, needs_person=True):
            (hooks / "pre-push.failed").unlink()
            _write_script(hooks / "pre-push", f'exec {shlex.join((*_RUN_HOOK, hook))} "$@"')
        result = "ran outside, with the user's yes" if is_allowed else "got no yes to run outside"
        self._use.note(f"The `pre-push` hook failed in the sandbox, and then {result}.")
        return is_allowed

    async def _remotes(self, checkout: Checkout) -> list[str]:
        return (await run_sync(self._repositories.git.at(checkout).run, "remote")).split()

    async def _run(self, argv: list[str], env: Mapping[str, str], cwd: str, caller: _Caller) -> int:
        async def stop_on_hang_up() -> None:
            with suppress(*_BROKEN):
                await caller.line()
            tasks.cancel_scope.cancel()

        async with self._supervisor.spawn(argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL) as process:
            assert process.stdout and process.stderr  # noqa: PT018
            async with task_group() as tasks:
                tasks.start_soon(stop_on_hang_up)
                async with task_group() as errors:
                    errors.start_soon(caller.show, process.stderr, 2)
                    await caller.show(process.stdout, 1)
                    await process.wait()
                    # A daemon that it has started, such as ssh's, may keep this pipe open.
                    errors.cancel_scope.deadline = anyio.current_time() + _LINGER_SECONDS
                tasks.cancel_scope.cancel()
        return 1 if process.returncode is None or process.returncode < 0 else process.returncode


def _write_script(path: Path, body: str) -> None:
    path.write_text(f"#!/bin/sh\n{body}\n", errors="surrogateescape")
    path.chmod(0o700)
