"""Where a command's calls of git and `gh` run, in a sandbox that has a private git folder.

Local git stays inside. A fetch, a push or `gh` leaves alone, while the rest of the command stays confined.
Whatever else they do takes the whole command outside.
"""

import re
from collections.abc import Sequence
from functools import cached_property

from msgspec.structs import replace

from core.policy import github, targets
from core.policy.confinement import OutsideCall, OutsideKind
from core.policy.patterns import matches, matching_rules
from core.policy.read_only import as_reading
from core.policy.repositories import GitCommand, Repository
from core.policy.rules import git
from core.policy.rules.programs import INTERPRETERS, SHELLS
from core.policy.shell.calls import Arg, Call
from core.policy.shell.disk import Disk
from core.policy.shell.options import parse_options
from core.text.display import code_span

# No variable of a confined command goes outside with a call, so one that sets these must leave as a whole.
_STEERING = re.compile(r"(?i)(?:GH_(?!PAGER|PROMPT|NO_)|GITHUB_|GIT_(?:SSH|DIR|CONFIG|ASK)|SSH_)\w*=|_proxy=")
_REMOTE_NAME = r"\w[\w.-]*"
# It overwrites no ref, and creates none but a branch.
_PLAIN_REFSPEC = r"\w[\w./-]*(?::(?!refs/)\w[\w./-]*)?"
_MOST_REVISIONS = 4
_SCRIPTS = (".py", ".sh", ".js", ".mjs", ".rb")
_CALLS_GH = r"""\bgh(?:["'][,\]]| (?:api|issue|pr|release|repo|run|search|workflow) )"""


class GitCalls:
    """Places one command's calls of git and `gh` that the sandbox's walls would stop."""

    def __init__(self, calls: Sequence[Call], disk: Disk) -> None:
        self._calls = calls
        self._disk, self._context = disk, disk.context
        self.leaving: dict[Call, OutsideCall] = {}
        # Why one of them takes the whole command outside, as a clause, where that is not plain to see.
        self.obstacle = ""

    def keeps_confined(self, call: Call) -> bool:
        """Whether the command can stay confined in spite of this call, which may then be one of `leaving`."""
        if call.program == "gh":
            return self._lets_out(call, self._github(call), Repository(call.folders[0], self._disk))
        if call.program != "git":
            return False
        command = GitCommand(call, self._disk)
        if command.leading.has("--git-dir", "--work-tree") or not command.verb:
            return False
        if command.verb in git.MAKE_REPOSITORY:
            return self._makes_temporary_repository(command)
        if self._disk.is_temporary(command.folder):
            return not matches(call, git.NEED_THE_PERSON)
        if command.verb not in ("fetch", "ls-remote"):
            is_local = matches(call, git.LOCAL) and not matches(call, git.NOT_LOCAL)
            if not (is_local or command.verb == "push") or self._has_obstacle(call, command):
                return False
        if command.verb not in git.REMOTE_VERBS:
            return True
        if command.verb in ("fetch", "pull") and (found := command.repository.enters_submodules("fetch")):
            self.obstacle = found
            return False
        return command.is_plain and self._lets_out(call, self._remote(call, command), command.repository)

    def calls_in_scripts(self) -> list[OutsideCall]:
        """A read through `gh`, if the command runs a script that seems to call it.

        That gives the script the stand-in. Its calls are judged as they are made, and this one covers none.
        """
        disk = self._disk
        for call in (each for each in self._calls if each.args and not each.remote):
            runs_operand = call.program in (*INTERPRETERS, *SHELLS)
            scripts = (arg for arg in call.args[: 3 if runs_operand else 1] if arg.text.endswith(_SCRIPTS))
            paths = (disk.paths(script, call.folders[:1])[-1] for script in scripts)
            texts = [call.code.text if call.code and call.program in INTERPRETERS else ""]
            texts += (disk.read(path) for path in paths if not disk.is_secret(path))
            if any(re.search(_CALLS_GH, text) for text in texts):
                return [OutsideCall(("gh", "…"), call.folders[0], "read")]
        return []

    def refs_that_lose_others_work(self) -> list[str]:
        """The refs for which the command spells out the loss of commits that cannot be the session's own.

        The import finds any other such loss, once the command has run.
        """
        if self._context.has_own_commits or any(matches(call, git.MAKE_OWN) for call in self._calls):
            return []
        return [ref for call in self._calls if matches(call, git.DROP) for ref in self._losing_refs(call)]

    def _makes_temporary_repository(self, command: GitCommand) -> bool:
        paths = parse_options(command.args, git.MAKE_REPOSITORY[command.verb]).operands
        sources = 1 if command.verb == "clone" else 0
        if any(":" in each.text or not each.known for each in paths[:sources]):
            return False
        target = paths[-1] if paths[sources:] else Arg(".")
        return self._disk.is_temporary(self._disk.paths(target, [command.folder])[-1])

    def _losing_refs(self, call: Call) -> list[str]:
        command = GitCommand(call, self._disk)
        if command.is_plain and self._disk.is_temporary(command.folder):
            return []
        verb, repository = command.verb, command.repository
        names = [arg.text for arg in parse_options(command.args).operands]
        is_plain = command.is_plain and all(arg.known for arg in call.args)
        if not (is_plain and repository.top and (verb != "reset" or repository.branch())):
            return ["*"]
        kept: list[str] = []
        if verb == "reset":
            names, kept = [repository.branch()], names[:1]
        refs = {"stash": ["refs/stash"], "update-ref": names}.get(verb, [f"refs/heads/{n}" for n in names])
        return [ref for ref in refs if self._context.has_lone_commits(repository.top, ref, kept)]

    @cached_property
    def _is_steered(self) -> bool:
        variables = (f"{name}=" for call in self._calls for name in call.variables)
        exported = (arg.text for call in self._calls if call.program == "export" for arg in call.args)
        return any(map(_STEERING.search, (*variables, *exported)))

    def _lets_out(self, call: Call, outside: OutsideCall | None, repository: Repository) -> bool:
        """Only a program that the shell finds on the PATH can be replaced by its stand-in."""
        if not outside or call.args[0].text != call.program or self._is_steered:
            return False
        looks_at_files = outside.words[:3] == ("gh", "pr", "create")
        if found := repository.what_leaves_with_it(looks_at_files=looks_at_files):
            self.obstacle = f"{found} would leave the sandbox with it"
            return False
        self.leaving[call] = outside
        return True

    def _github(self, call: Call) -> OutsideCall | None:
        # What is not known yet is judged when the call is made.
        args = [Arg(arg.text if arg.known else "1") for arg in call.args]
        if as_reading(replace(call, args=args), self._disk):
            return OutsideCall(_words(call.args), call.folders[0], "read")
        if not (write := github.Write.of(call)):
            return None
        words, files = write.words()
        return OutsideCall(_words(words), call.folders[0], _kind_of_write(call), files=tuple(files))

    def _remote(self, call: Call, command: GitCommand) -> OutsideCall | None:
        verb, args, folder = command.verb, command.args, command.folder
        options = parse_options(args, git.REMOTE_VERBS[verb])
        operands = [arg.text if arg.known else "1" for arg in options.operands]
        refspec = r"[^-].*" if verb in ("push", "ls-remote") else _PLAIN_REFSPEC
        patterns = (_REMOTE_NAME, *(refspec for _ in operands))
        if options.unlisted or not all(map(re.fullmatch, patterns, operands)):
            return None
        words, remote = ("git", verb, *_words(args)), "".join(operands[:1])
        if verb != "push":
            return OutsideCall(words, folder, "read", remote)
        branch = "" if targets.may_redirect_push(self._calls) else targets.implied_branch(call, self._disk)
        return OutsideCall(words, folder, _kind_of_write(call), remote, branch)

    def _has_obstacle(self, call: Call, command: GitCommand) -> bool:
        repository = command.repository
        signs = matches(call, git.SIGN) or (
            (matches(call, git.MAKE_COMMITS) and repository.is_on("commit.gpgsign"))
            or (matches(call, "git tag !-d") and repository.is_on("tag.gpgsign", "tag.forcesignannotated"))
        )
        found = repository.obstacle() or ("signing needs your key" if signs else "")
        found = found or self._out_of_reach(call, repository.top, command.args)
        self.obstacle = self.obstacle or found
        return bool(found)

    def _out_of_reach(self, call: Call, top: str | None, args: list[Arg]) -> str:
        """Name a file that the call would change, and that a confined command cannot."""
        disk = self._disk
        if secret := disk.named_secret(call.possible_paths, call.folders):
            return f"{code_span(secret.text)} is hidden in the sandbox"
        revisions = ["--modified"] if matches(call, git.DISCARD_ALL) else []
        revisions += ["--cached"] if matches(call, "git commit") else []
        if matches(call, git.CHECK_OUT):
            named = ["@{-1}" if arg.text == "-" else arg.text for arg in parse_options(args).operands]
            revisions += (f"{remote}{name}" for name in named[:_MOST_REVISIONS] for remote in ("", "origin/"))
            revisions += ["@{upstream}"] if not named and matches(call, "git merge|rebase|pull") else []
        for name in self._context.differing_files(top, revisions) if top and revisions else ():
            path = f"{top}/{name}"
            if name.endswith("/.git") or disk.is_guarded(path) or not disk.in_workspace(path):
                return f"it would change {code_span(name)}, which a confined command cannot"
        return ""


def _words(args: Sequence[Arg]) -> tuple[str | None, ...]:
    return tuple(arg.text if arg.known and not arg.glob else None for arg in args)


def _kind_of_write(call: Call) -> OutsideKind:
    return "dangerous" if matching_rules(call) else "write"
