"""Where a command runs: confined or not, and what stands against letting it out of the sandbox."""

from collections.abc import Iterator
from functools import cached_property

from core.policy import hosts
from core.policy.actions import Command, describe_destination
from core.policy.confinement import Confinement, OutsideCall, how_confined
from core.policy.findings import UNCOVERED, Assessment, Finding
from core.policy.patterns import matches
from core.policy.reach import Need, Reach
from core.policy.rules import git
from core.policy.rules.reach import NETWORK
from core.policy.searches import SecretFinder
from core.policy.shell.calls import Analysis, Call
from core.policy.shell.disk import Disk
from core.text.display import one_line, visible

_LONGEST_REASON = 300
_WAITS_FOR_SERVER = "sleep\ncurl|wget --retry*"
_NEEDS = {"network": "It needs the network.", "outside": "It needs more than the sandbox allows."}


class Placement:
    """Where one command would run.

    In `auto`, every command runs confined unless it needs the outside. In the other modes only two kinds do:
    a read-only search of a folder, so that it skips the secrets there, and what the reviewer clears.
    """

    def __init__(self, command: Command, assessment: Assessment, finder: SecretFinder, disk: Disk) -> None:
        self._command = command
        self._assessment = assessment
        self._findings = assessment.findings
        self._finder = finder
        self._analysis = assessment.analysis or Analysis()
        self._disk, self._context = disk, disk.context
        self._is_auto = disk.context.mode == "auto"
        self._uses_proxy = self._is_auto and disk.context.has_proxy

    @cached_property
    def confinement(self) -> Confinement | None:
        """How it runs if a rule or a person allows it. None is unconfined."""
        if self._is_auto:
            return self._in_sandbox
        # git's filters may need to write to `.git`, so `git diff` is confined only if it would meet a secret.
        reads = (read for each in self._findings for read in each.folder_reads)
        is_search = self._assessment.is_read_only and any(
            not read.only_tracked or self._finder.first_in(read) for read in reads
        )
        return self._in_sandbox if is_search and self._works_the_same_confined else None

    @property
    def if_cleared(self) -> Confinement | None:
        """How it runs on the reviewer's word. None if it cannot both run confined and be undone."""
        if self._is_auto:
            is_undoable = self._needs_no_exception and not (self._outside_writes or self._dropping)
            return self._in_sandbox if is_undoable else None
        can_be_undone = self._context.can_undo and not self._reach.writes_outside_workspace()
        return self._in_sandbox if can_be_undone and self._works_the_same_confined else None

    def covers(self, finding: Finding) -> bool:
        """Whether `auto` needs no consent for one part of it, whatever the other parts need."""
        if not (self._is_auto and self._needs_no_exception and self._reach.parses):
            return False
        if self._reach.names_secret_variable or finding.rule == "secret" or finding.is_connection:
            return False
        if finding.rule == UNCOVERED:
            return not self.leaves_sandbox
        call = finding.call
        if call and (outside := self._leaving.get(call)):
            return outside.kind == "read"
        if call and self._uses_proxy and matches(call, git.DROP):
            return not self._dropping
        if finding.risk != "dangerous":
            return True
        return call is not None and self._reach.only_loses_what_can_be_restored(call)

    @property
    def leaves_sandbox(self) -> bool:
        """Whether `auto` would run it or one of its writes outside the sandbox, or give it the network."""
        return self._is_auto and bool(self._command.unconfined or self._need or self._outside_writes)

    @cached_property
    def objection(self) -> tuple[str, str] | None:
        """The rule and the reason why only a person may let it leave the sandbox of `auto`, if so."""
        if not (self._is_auto and (self._command.unconfined or self._need)):
            return None
        if self._command.unconfined:
            why = one_line(visible(self._command.unconfined), _LONGEST_REASON)
            return "unconfined", f"The agent's reason for leaving the sandbox: {why.rstrip('.')}."
        if code := self._reach.untrusted_code(self._need):
            cause = "" if code in self._obstacle else self._obstacle
            return "leaves-sandbox", f"{cause} No rule or grant can allow it, because of {code}.".lstrip()
        return None

    @property
    def why_allowed(self) -> str:
        """The reason to give if `auto` covers all of it."""
        is_partly = how_confined(self.confinement) == "partly"
        return f"It runs confined{', but for a fetch or a read through `gh`' if is_partly else ''}."

    @property
    def cause(self) -> str:
        """What it needs that the sandbox of `auto` lacks, as a sentence. Empty if nothing."""
        if not self._is_auto:
            return ""
        sends = "It writes to another machine." if self._outside_writes else ""
        return self._obstacle or _NEEDS.get(self._need, sends)

    @property
    def notice(self) -> str:
        """Where it will run, for the person who is asked. Empty if that goes without saying."""
        if self.confinement is None:
            return "It will run outside the sandbox." if self._is_auto else ""
        named = ", ".join(map(describe_destination, self.confinement.destinations))
        if outside := self.confinement.describe_outside():
            return f"Only {outside} will run outside the sandbox.{named and f' The rest may reach {named}.'}"
        if named:
            return f"It will run confined, and may reach {named}."
        return f"It will run confined{', with the network' if self.confinement.network else ''}."

    @cached_property
    def _reach(self) -> Reach:
        return Reach(self._analysis, self._disk)

    @cached_property
    def _need(self) -> Need:
        """What it needs that the sandbox lacks. With the proxy, that is never the network."""
        need = self._reach.need or ("network" if self._command.destinations else "")
        return "" if need == "network" and self._uses_proxy else need

    @property
    def _obstacle(self) -> str:
        """Why its git cannot run confined, as a sentence. Empty if it can, or if that is plain to see."""
        obstacle = self._reach.git.obstacle if self._need == "outside" else ""
        return obstacle and f"It cannot run confined, because {obstacle}."

    @property
    def _leaving(self) -> dict[Call, OutsideCall]:
        """The calls that leave the sandbox while the rest of the command stays in it."""
        return {} if self._need == "outside" else self._reach.git.leaving

    @property
    def _outside_writes(self) -> bool:
        return any(each.kind != "read" for each in self._leaving.values())

    @cached_property
    def _dropping(self) -> tuple[str, ...]:
        return tuple(self._reach.git.refs_that_lose_others_work()) if self._uses_proxy else ()

    def _destinations(self) -> tuple[str, ...]:
        """The hosts and ports that it is asked about before it runs, unless they are allowed."""
        if not self._uses_proxy:
            return ()
        calls = (call for call in self._analysis.calls if not call.remote)
        named = (h for c in calls if c.args for h in hosts.named_hosts(c, downloads=matches(c, NETWORK)))
        ports = filter(self._context.is_outside_service, self._requested_ports())
        return tuple(dict.fromkeys((*named, *map(str, ports), *self._command.destinations)))

    def _requested_ports(self) -> Iterator[int]:
        """The ports of loopback that it asks before it could have started a server of its own."""
        if any(matches(call, _WAITS_FOR_SERVER) for call in self._analysis.calls):
            return
        for finding in self._findings:
            if finding.call and (ports := hosts.loopback_ports(finding.call)):
                yield from ports
            elif finding.risk != "read-only":
                return

    @cached_property
    def _in_sandbox(self) -> Confinement | None:
        """The confinement with the exceptions that it needs. None if it cannot run confined at all."""
        if self._command.unconfined or self._need == "outside":
            return None
        disk = self._disk
        folders = dict.fromkeys(read.folder for each in self._findings for read in each.folder_reads)
        searched = (disk.rules.native(each) for each in folders if not disk.in_workspace(each))
        return Confinement(
            self._need == "network",
            self._reach.secrets,
            tuple(searched),
            self._destinations(),
            tuple(self._leaving.values() or (self._reach.git.calls_in_scripts() if self._uses_proxy else ())),
            self._dropping,
        )

    @property
    def _needs_no_exception(self) -> bool:
        return not (self._command.unconfined or self._need or self._reach.secrets)

    @property
    def _works_the_same_confined(self) -> bool:
        """Outside `auto` most commands run unconfined, so this one must not miss what those can see."""
        return (
            self._context.can_confine
            and self._needs_no_exception
            and not any(each.hosts for each in self._findings)
            and not self._reach.uses_what_sandbox_replaces()
        )
