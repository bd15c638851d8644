"""What a push, a workflow run or a write through `gh` acts on. A grant covers that target and no other."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from core.policy import github, grants
from core.policy.findings import Finding
from core.policy.patterns import matches
from core.policy.repositories import GitCommand, Repository
from core.policy.shell.calls import Call, significant_variables
from core.policy.shell.disk import Disk
from core.policy.shell.options import parse_options
from core.policy.verdicts import Grant

_PUSH_FLAGS = "-nquv --set-upstream --quiet --verbose --dry-run --porcelain --progress --atomic"
_WORKFLOW_FLAGS = "-d -rfFRj= --ref= --raw-field= --field= --repo= --job= --json --failed --debug"
_HAVE_TARGETS = "git|hub push\ngit subtree push\ngh workflow run\ngh run rerun"
# After one of these, a push that names no branch may go elsewhere than the disk says now.
_REDIRECTS_PUSH = """
    git checkout|switch|rebase|branch|symbolic-ref|bisect|worktree|config|remote
    git stash branch
    gh pr checkout|merge
    gh issue develop
    gt|jj|hub|glab
"""


def limited_to_target(finding: Finding, call: Call, disk: Disk, may_be_redirected: bool) -> Finding:
    """Narrow a grant to a push's remote and branch, a run's workflow, or the repository of a `gh` write."""
    if not matches(call, _HAVE_TARGETS):
        if call.program != "gh" or finding.rule != "unrecognised" or not finding.is_grantable:
            return finding
        grant = None if significant_variables(call) else _github_grant(call, disk, finding.grant)
        return replace(finding, grant=grant)
    if finding.grant:
        scope = _scope_with_target(call, disk, may_be_redirected=may_be_redirected)
        finding = replace(finding, grant=grants.for_scope(call, scope))
    return replace(finding, implied_branch=implied_branch(call, disk))


def may_redirect_push(calls: Iterable[Call]) -> bool:
    """Whether one of a command's calls may change the branch that is checked out, or git's config."""
    return any(matches(call, _REDIRECTS_PUSH) and not _only_lists(call) for call in calls)


def _scope_with_target(call: Call, disk: Disk, *, may_be_redirected: bool) -> list[str] | None:
    """The words of its grant, such as `git push origin fix`. None if the target cannot be told."""
    folders, args = call.folders, call.args[1:]
    if call.program == "git":
        if not (command := GitCommand(call, disk)).is_plain:
            return None
        folders, args = command.folders, command.leading.operands
    if _is_in_another_repository(folders, disk):
        return None
    options = parse_options(args, _WORKFLOW_FLAGS if call.program == "gh" else _PUSH_FLAGS)
    words = [arg.text for arg in options.operands]
    if options.unlisted or any(arg.glob for arg in options.operands):
        return None
    if call.program == "gh":
        repositories = [word for each in options.values("-R", "--repo") for word in ("-R", each.text)]
        return [call.args[0].text, *words, *repositories] if len(words) == 3 else None
    if call.program != "git" or words[0] != "push":
        return None
    repository = Repository(folders[0], disk)
    destination = _destination(words[1:], repository, "" if may_be_redirected else repository.branch())
    return destination and [call.args[0].text, "push", *destination]


def _github_grant(call: Call, disk: Disk, by_verb: Grant | None) -> Grant | None:
    """The grant for one kind of write in one repository. `by_verb` would cover any repository."""
    if not call.is_standard or _is_in_another_repository(call.folders, disk):
        return None
    if write := github.Write.of(call):
        return grants.for_github(scope) if (scope := write.scope()) else None
    names_repository = any(re.match(r"-R|--repo|https?://", arg.text) for arg in call.args)
    return None if names_repository or matches(call, "gh api") else by_verb


def implied_branch(call: Call, disk: Disk) -> str:
    """The branch that is checked out, if the call is a push that names no other. Otherwise empty."""
    words = [arg.text for arg in call.args if not arg.text.startswith("-")]
    if "push" not in words:
        return ""
    refspecs = words[words.index("push") + 2 :]
    if refspecs and not {"HEAD", "@"}.intersection(each.lstrip("+") for each in refspecs):
        return ""
    return GitCommand(call, disk).repository.branch()


def _is_in_another_repository(folders: Iterable[str], disk: Disk) -> bool:
    """There, the same names mean another remote and other workflows."""
    return len({disk.repository(disk.resolve(folder)) for folder in (disk.cwd, *folders)}) > 1


def _only_lists(call: Call) -> bool:
    return [arg.text for arg in call.args[1:]] in (["branch", "--show-current"], ["remote", "-v"])


def _destination(operands: list[str], repository: Repository, current: str) -> list[str] | None:
    """The remote, and the branches on it that `git push OPERANDS` updates."""
    setting = repository.setting
    style = setting("push.default") or "simple"
    if not operands[1:] and (not current or style == "matching"):
        return None
    keys = (f"branch.{current}.pushremote", "remote.pushdefault", f"branch.{current}.remote")
    remote = operands[0] if operands else next(filter(None, map(setting, keys)), "origin")
    if setting(f"remote.{remote}.push") or setting(f"remote.{remote}.mirror"):
        return None
    branches = []
    for refspec in operands[1:] or [current]:
        source, is_explicit, branch = refspec.partition(":")
        if not is_explicit:
            branch = current if source in ("HEAD", "@") else source.removeprefix("refs/heads/")
            if style in ("upstream", "tracking"):
                # Whether `HEAD` follows the upstream as a branch's name does is not documented.
                branch = "" if source in ("HEAD", "@") else setting(f"branch.{branch}.merge") or branch
        if not re.fullmatch(r"\w[\w./-]*", branch):
            return None
        branches.append(branch.removeprefix("refs/heads/"))
    return [remote, *branches]
