"""Carries what confined commands did in a private git folder over to the real one.

Nothing from the private folder is trusted. Its objects arrive as a pack, which is checked apart from the real
ones, and each ref moves only from the value that the commands saw. Every check comes before the first write.
"""

import hashlib
import os
import shlex
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from core.errors import SaysoError
from core.files.reading import read_small_file
from core.git import STASH, SUBMODULE_MODE, Checkout, Git, GitError, nul_ended
from core.sandbox.git_folders import checkouts_of, names_in
from core.sandbox.paths import folders_above, is_within
from core.sandbox.private_git.folder import PrivateGit
from core.sandbox.private_git.state import State, commits_in, head_in, path_of
from core.sandbox.private_git.transaction import Transaction, wait_for
from core.sandbox.stand_ins import IN_PLACE_OF_A_SECRET
from core.text.display import code_span

_IMPORTED = ("refs/heads/", "refs/tags/")
_GITS_OWN = (STASH, "refs/bisect/", "refs/rewritten/")
_NEEDS_THE_OUTSIDE = ", which cannot be done confined. The agent must ask to run it unconfined"
_REASON = "sayso: changed in the sandbox"


class DropsHistoryError(SaysoError):
    """The change would drop commits or stashes that the session did not make."""

    def __init__(self, dropped: Mapping[str, str]) -> None:
        super().__init__("it would drop commits or stashes that this session did not make, and got no yes")
        # Each one's subject, by its id.
        self.dropped = dropped


class Import:
    """One attempt to carry a private folder's changes over. Its calls block, and raise SaysoError."""

    def __init__(self, private: PrivateGit, confined: Git, scratch: Path) -> None:
        """Read the private folder, with a git that runs in the sandbox."""
        self._private = private
        self._base = base = private.base
        self._checkouts = checkouts = private.checkouts
        self._confined = confined
        self._git = private.git.at(checkouts[0])
        self._pack = scratch / "pack"
        self._versions = private.versions()
        ours = State.read(confined, {each: private.copy_of(each.folder) for each in checkouts})
        self._ours = ours = ours._replace(indexes={each: self._staged(each, ours) for each in checkouts})
        # What the commands changed. A ref that they deleted has no value.
        self._refs = {
            name: ours.refs.get(name, "")
            for name in base.refs.keys() | ours.refs.keys()
            if name.startswith(_IMPORTED) and ours.refs.get(name) != base.refs.get(name)
        }
        changed = (name for name, tip in ours.refs.items() if tip != base.refs.get(name))
        self.left_behind = [name for name in changed if not name.startswith((*_IMPORTED, *_GITS_OWN))]
        self._heads = {each: head for each, head in ours.heads.items() if head != base.heads[each]}
        self._stashes = [commit for commit in ours.stashes if commit not in base.stashes]
        self._entries = {each: ours.indexes[each] - base.indexes[each] for each in checkouts}
        self._paths = {each: {*map(path_of, ours.indexes[each] ^ base.indexes[each])} for each in checkouts}
        # The paths that the new commits change.
        self.committed: set[str] = set()

    @property
    def tips(self) -> dict[str, str]:
        """Where the changed refs, a detached HEAD and the new stashes point."""
        detached = [head for head in self._heads.values() if not head.startswith("refs/")]
        tips = {name: tip for name, tip in self._refs.items() if tip}
        for kind, commits in (("detached", detached), ("stash", self._stashes)):
            tips |= {f"refs/{kind}-{number}": commit for number, commit in enumerate(commits)}
        return tips

    def run(self, own: set[str], may_drop: Collection[str]) -> None:
        """Check and apply it. The session's `own` commits may be dropped, and the new ones are added to them.

        Others may be dropped only if they, or the ref that loses them, are in `may_drop`. `*` allows any.
        """
        private, base, ours = self._private, self._base, self._ours
        was_behind = private.is_behind()
        symbolic = {name for name, _ in ours.symbolic ^ base.symbolic if name.startswith(_IMPORTED)}
        has_stashed = [*ours.stashes] != [*base.stashes]
        if self._refs or self._heads or any(self._paths.values()) or has_stashed or symbolic:
            checked = self._receive()
            self._check_symbolic(symbolic)
            with Transaction(private.git) as transaction:
                drafts = {each: transaction.lock_index(each) for each in self._checkouts}
                was_behind = private.is_behind()
                real = State.read(private.git, {each: Path(each.folder) for each in self._checkouts})
                new = checked.run("rev-list", "--stdin", "--not", "--all", given=_lines(self.tips.values()))
                self._check_conflicts(real)
                self._check_folders()
                self._check_files(checked, real, new)
                self._check_signatures(checked)
                dropped, rewritten = self._dropped(checked, real, own, may_drop)
                if "*" not in may_drop and dropped.keys() - may_drop:
                    raise DropsHistoryError(dropped)
                drafts = {each: draft for each, draft in drafts.items() if self._paths[each]}
                for checkout, draft in drafts.items():
                    self._draft_index(checkout, checked, real, draft)
                transaction.commit(self._writes(real, drafts))
            own.difference_update(rewritten)
            own.update({*new.split()} - rewritten - real.stashes.keys())
        private.imported(ours, self._versions, was_behind=was_behind)

    def save_bundle(self, folder: Path) -> Path | None:
        """Save the new commits in a file that git can fetch from. None if there are none."""
        if not (self.tips and self._pack.exists() and self._pack.stat().st_size > 12 + 32):
            return None
        header = _lines(f"{tip} {name}" for name, tip in self.tips.items())
        is_sha256 = len(next(iter(self.tips.values()))) == 64
        version = "# v3 git bundle\n@object-format=sha256" if is_sha256 else "# v2 git bundle"
        folder.mkdir(mode=0o700, exist_ok=True)
        bundle = folder / f"{hashlib.sha256(os.fsencode(header)).hexdigest()[:12]}.bundle"
        with bundle.open("wb") as file, self._pack.open("rb") as pack:
            file.write(os.fsencode(f"{version}\n{header}\n"))
            shutil.copyfileobj(pack, file)
        return bundle

    def _staged(self, checkout: Checkout, state: State) -> frozenset[str]:
        """An index less what `git add -N` has added, which would pass for empty files."""
        entries = state.indexes[checkout]
        added = entries - self._base.indexes[checkout]
        if not any(entry.split(" ")[1] in _blob_ids("") for entry in added):
            return entries
        listed = self._confined.at(checkout).run("diff-files", "--diff-filter=A", "--name-only", "-z")
        intended = {*listed.split("\0")}
        return entries - {entry for entry in added if path_of(entry) in intended}

    def _receive(self) -> Git:
        """Get the new objects, and check that they are sound and whole. Returns a git that sees them."""
        entries = (entry.split(" ") for each in self._entries.values() for entry in each)
        wanted = [*self.tips.values(), *(blob for mode, blob, *_ in entries if mode != SUBMODULE_MODE)]
        known = (f"^{tip}" for tip in {*self._base.refs.values()})
        with self._pack.open("wb") as pack:
            words = ("pack-objects", "--revs", "--local", "--stdout", "-q")
            self._confined.at(self._checkouts[0]).run(*words, given=_lines([*wanted, *known]), output=pack)
        (apart := self._pack.with_name("objects") / "info").mkdir(parents=True, exist_ok=True)
        (apart / "alternates").write_bytes(os.fsencode(f"{self._private.common}/objects\n"))
        checked = self._git.with_variables(GIT_OBJECT_DIRECTORY=str(apart.parent))
        with self._pack.open("rb") as pack:
            checked.run("index-pack", "--stdin", "--strict", given=pack)
        commits = (
            f"{tip}^{{commit}}" for name, tip in self.tips.items() if not name.startswith("refs/tags/")
        )
        given = _lines([*wanted, *commits])
        checked.run("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all", given=given)
        return checked

    def _check_symbolic(self, names: Iterable[str]) -> None:
        """Refuse a change to these symbolic refs, unless only their target has come or gone."""
        sides = self._git, self._confined.at(self._checkouts[0])
        for name in names:
            if len({git.text_or_empty("symbolic-ref", "-q", name) for git in sides}) > 1:
                raise GitError(f"it changes the symbolic ref {code_span(name)}{_NEEDS_THE_OUTSIDE}")

    def _check_conflicts(self, real: State) -> None:
        """Refuse to overwrite what the person, or another session, has done meanwhile."""
        base, ours = self._base, self._ours
        changed = [
            name
            for name, tip in self._refs.items()
            if real.refs.get(name, "") not in (base.refs.get(name, ""), tip)
        ]
        for each in self._checkouts:
            if (each in self._heads or self._paths[each]) and real.heads[each] not in (
                base.heads[each],
                ours.heads[each],
            ):
                changed.append("HEAD")
            differences = (real.indexes[each] ^ other.indexes[each] for other in (base, ours))
            changed += self._paths[each].intersection(*({*map(path_of, d)} for d in differences))
        if changed:
            raise GitError(f"somebody else changed {code_span(min(changed))} in the repository meanwhile")

    def _check_folders(self) -> None:
        """Refuse what another checkout, or the state of the real folder, stands against."""
        common = self._private.common
        for other in {*checkouts_of(common)}.difference(self._checkouts):
            rebased = (read_small_file(f"{other.folder}/rebase-{k}/head-name") for k in ("merge", "apply"))
            held = {head_in(Path(other.folder)), *map(str.strip, rebased)}
            for name in held.intersection([*self._refs, *self._heads.values()]):
                if name.startswith("refs/"):
                    raise GitError(f"{code_span(name)} is checked out in {code_span(other.top)}")
        if any(self._private.copy_of(common).glob("lfs/objects/*")):
            raise GitError(f"it adds files to Git LFS{_NEEDS_THE_OUTSIDE}")
        for branch in (head for head in self._heads.values() if head.startswith("refs/")):
            self._git.run("check-ref-format", branch)
        written = [f"{common}/{name}" for name in (*self._refs, STASH, "packed-refs")]
        written += [f"{each.folder}/HEAD" for each in self._checkouts]
        for path in written:
            wait_for(Path(f"{path}.lock"))
        # A command may have made this repository, with links that would have git write elsewhere.
        logs = (path.replace(common, f"{common}/logs", 1) for path in written)
        for path in (*written, *logs, *map(str, Path(common).glob("objects/*"))):
            if os.path.realpath(path) != path:
                raise GitError(f"{code_span(path)} is behind a link")

    def _check_files(self, checked: Git, real: State, new_commits: str) -> None:
        """Refuse a stand-in, and a new submodule, whose config git would obey outside the sandbox."""
        words = ("diff-tree", "--stdin", "-r", "-m", "-z", "--root", "--no-commit-id", "--diff-filter=d")
        fields = checked.run(*words, given=new_commits).split("\0")
        files = {
            (*about.split(" ")[1:4:2], path) for about, path in zip(fields[::2], fields[1::2], strict=False)
        }
        self.committed = {path for *_, path in files}
        files |= {(*e.split(" ")[:2], path_of(e)) for each in self._entries.values() for e in each}
        submodules = {
            path_of(e) for each in real.indexes.values() for e in each if e.startswith(SUBMODULE_MODE)
        }
        hidden = {name for each in self._checkouts for name in names_in(each.top, self._private.hidden)}
        stand_ins = _blob_ids(IN_PLACE_OF_A_SECRET)
        for mode, blob, path in sorted(files):
            if mode == SUBMODULE_MODE and path not in submodules:
                raise GitError(f"it adds {code_span(path)} as a submodule{_NEEDS_THE_OUTSIDE}")
            if blob in stand_ins or (is_within(path, hidden) and not self._is_the_persons(blob)):
                raise GitError(f"{code_span(path)} is hidden in the sandbox, so git saw only its stand-in")

    def _check_signatures(self, checked: Git) -> None:
        """Refuse unsigned commits if the person's config signs them. Git never signs a stash."""
        if self._git.run("config", "--type=bool", "--default=false", "commit.gpgSign").strip() == "true":
            tips = _lines(tip for tip in self.tips.values() if tip not in self._stashes)
            listed = checked.run("rev-list", "--stdin", "--not", "--all", "--format=raw", given=tips)
            if not all("\ngpgsig" in commit for commit in f"\n{listed}".split("\ncommit ")[1:]):
                raise GitError(f"your config signs commits{_NEEDS_THE_OUTSIDE}")

    def _is_the_persons(self, blob: str) -> bool:
        """Whether the repository had it already. A stand-in for settings may be empty, as other files are."""
        is_known = "missing" not in self._git.run("cat-file", "--batch-check", given=blob)
        return is_known and blob not in _blob_ids("")

    def _dropped(
        self, checked: Git, real: State, own: Collection[str], allowed: Collection[str]
    ) -> tuple[dict[str, str], set[str]]:
        """The commits of others that would be dropped, with their subjects, and those that replace one."""
        old = {name: real.refs.get(name, "") for name in self._refs}
        left = [real.heads[each] for each in self._heads if not real.heads[each].startswith("refs/")]
        # A stash keeps no commit safe, since the session may drop its own unasked.
        kept = {*{**real.refs, **self._refs, STASH: ""}.values(), *self.tips.values()} - {*self._stashes}
        losing = (tip for name, tip in old.items() if name not in allowed)
        lost = [each for each in commits_in(checked, [*losing, *left], kept) if each.id not in own]
        gained = commits_in(checked, kept.intersection(self.tips.values()), old.values()) if lost else []
        rewritten = {new.id for new in gained if any(map(new.replaces, lost))}
        dropped = {each.id: each.subject for each in lost if not any(new.replaces(each) for new in gained)}
        stashes = (real.stashes.keys() & self._base.stashes.keys()).difference(self._ours.stashes, own)
        return dropped | {each: real.stashes[each] for each in stashes if STASH not in allowed}, rewritten

    def _writes(self, real: State, drafts: Mapping[Checkout, Path]) -> Iterator[str]:
        """The shell commands that change the real repository."""

        def git(*words: str, at: Checkout = self._checkouts[0]) -> str:
            return shlex.join([*self._private.git.at(at).argv, *words])

        def move(names: Iterable[str], old: Mapping[str, str], new: Mapping[str, str]) -> str:
            """Git moves none of these refs unless each has its `old` value."""
            updates = _lines(f"update {name} {new[name]} {old.get(name, '')}" for name in names)
            update = git("update-ref", "--no-deref", "--create-reflog", "-m", _REASON, "--stdin")
            return f"printf %s {shlex.quote(updates)} | {update}"

        yield f"{git('unpack-objects', '-q')} < {shlex.quote(str(self._pack))}"
        moved = {name: tip for name, tip in self._refs.items() if tip != real.refs.get(name, "")}
        # Git cannot delete `fix` and make `fix/login` in one step, nor the reverse.
        made = {name for name, tip in moved.items() if tip}
        above = folders_above(made)
        in_the_way = {name for name in moved.keys() - made if name in above or is_within(name, made)}
        rest = move(moved.keys() - in_the_way, real.refs, moved)
        if in_the_way:
            put_back = move(in_the_way, {}, real.refs)
            yield move(in_the_way, real.refs, moved)
            yield f"({rest} || {{ {put_back}; false; }})"
        else:
            yield rest
        for checkout, head in self._heads.items():
            # `git switch -` reads this message.
            old, new = (each.removeprefix("refs/heads/") for each in (real.heads[checkout], head))
            verb = ["symbolic-ref"] if head.startswith("refs/") else ["update-ref", "--no-deref"]
            yield git(*verb, "-m", f"checkout: moving from {old} to {new}", "HEAD", head, at=checkout)
        for checkout, draft in drafts.items():
            yield shlex.join(["mv", "-fT", str(draft), f"{checkout.folder}/index"])
        for number, commit in reversed([*enumerate(real.stashes)]):
            if commit in self._base.stashes and commit not in self._ours.stashes:
                yield git("stash", "drop", "-q", f"stash@{{{number}}}")
        for commit in reversed([each for each in self._stashes if each not in real.stashes]):
            yield git("update-ref", "--create-reflog", "-m", self._ours.stashes[commit], STASH, commit)

    def _draft_index(self, checkout: Checkout, checked: Git, real: State, draft: Path) -> None:
        """Write to `draft` the real index with the changed entries. Nothing else of ours is taken."""
        paths = self._paths[checkout]
        removed = (
            f"0 {e.split(' ')[1]} 0\t{path_of(e)}" for e in real.indexes[checkout] if path_of(e) in paths
        )
        added = sorted(entry for entry in self._ours.indexes[checkout] if path_of(entry) in paths)
        with self._private.git.editing_index(checkout) as (editor, index):
            editor = editor.with_variables(GIT_OBJECT_DIRECTORY=checked.env["GIT_OBJECT_DIRECTORY"])
            editor.run("update-index", "-z", "--index-info", given=nul_ended([*removed, *added]))
            editor.run("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")
            shutil.copy2(index, draft)


def _blob_ids(text: str) -> set[str]:
    blob = f"blob {len(text)}\0{text}".encode()
    return {hashlib.new(name, blob).hexdigest() for name in ("sha1", "sha256")}


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
