"""Finds a session's instructions and skills, in its repositories and the home folder."""

import hashlib
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from core.agent.project.deny_rules import unapplied_rules
from core.agent.project.imports import InstructionFiles
from core.agent.project.skills import SKILL_BYTES, Skill, catalog, parse_skill
from core.agent.project.sources import Source, real_path
from core.config.home import folder_in
from core.errors import SaysoError
from core.files.work_trees import folders_from_top
from core.gate.describe import presentable
from core.session.session import Session
from core.text.display import code_span

# Of each group, the first file that is there and not empty is read.
_INSTRUCTIONS = (("AGENTS.md", "CLAUDE.md"), (".claude/CLAUDE.md",), ("CLAUDE.local.md",))
_MOST_SKILLS = 200
_MOST_WARNINGS = 20


class Project:
    """Reads a session's instructions and skills, and tells of each fault in them once."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._home = home = session.runtime.state.home
        self._own_paths = (*home, home.config_file)
        self._claude = folder_in("CLAUDE_CONFIG_DIR", Path.home() / ".claude")
        self._warned: set[str] = set()
        # These hold until `forget`. There is room for the agent and its sub-agents.
        self.sections = lru_cache(maxsize=8)(self._read_sections)
        self.skills = cache(self._read_skills)
        self._way_to = cache(lambda folder: folders_from_top(real_path(folder)))

    def forget(self) -> None:
        """Have all be read again when it is next needed."""
        for remembered in (self.sections, self.skills, self._way_to):
            remembered.cache_clear()

    def _read_sections(self, visited: Collection[Path]) -> dict[str, str]:
        """The instructions and the list of skills, by title. `visited` are folders that the model used."""
        files, users = InstructionFiles(self._left_out), Source(None, self._own_paths)
        codex = folder_in("CODEX_HOME", Path.home() / ".codex")
        for file in filter(os.path.lexists, (self._claude / "CLAUDE.md", codex / "AGENTS.md")):
            files.add(file, users)
        for folder, source in self._folders(visited):
            for names in _INSTRUCTIONS:
                if first := next(filter(_has_content, map(folder.joinpath, names)), None):
                    files.add(first, source)
        sections = {str(file): f"# Instructions from {file}\n{text}" for file, text in files.texts.items()}
        return sections | {"Skills": catalog(self.skills())}

    def _read_skills(self) -> list[Skill]:
        """Of two with one name, the one that is nearer to the session's folder counts."""
        skills: dict[str, Skill] = {}
        for file, source in self._skill_files():
            if len(skills) == _MOST_SKILLS:
                self._left_out(file, f"Only the first {_MOST_SKILLS} skills are read.")
                break
            try:
                skill = parse_skill(file, source.read(file, SKILL_BYTES))
                skills.setdefault(skill.name, skill)
            except SaysoError as error:
                self._left_out(file, str(error))
        return list(skills.values())

    def point_out_deny_rules(self) -> None:
        """Tell the person of rules that are not applied. A folder gets each notice once, for good."""
        if notice := unapplied_rules(self._folders(), self._session.gate.settings.approvals.deny):
            digest = hashlib.sha256(ascii((self._session.gate.cwd, notice)).encode()).hexdigest()
            marker = self._home.state_dir / "notices" / digest
            if not os.path.lexists(marker):
                self.warn_once(notice)
                with suppress(OSError):
                    marker.parent.mkdir(exist_ok=True)
                    marker.touch()

    def warn_once(self, text: str) -> None:
        if text not in self._warned and len(self._warned) < _MOST_WARNINGS and self._session.turn:
            self._warned.add(text)
            self._session.warn(text)

    def _left_out(self, file: Path, reason: str) -> None:
        name = str(file).removeprefix(f"{real_path(self._session.gate.cwd)}{os.sep}")
        self.warn_once(f"Skipped {code_span(presentable(name), 400)}. {presentable(reason)}")

    def _folders(self, visited: Collection[Path] = ()) -> Iterator[tuple[Path, Source]]:
        """The folders from each repository's root down to the workspace, and on to what was visited."""
        for above in map(self._way_to, self._session.gate.context.folders):
            root = above[-1]
            below = {each for folder in visited for each in (folder, *folder.parents) if root in each.parents}
            source = Source(above[0], self._own_paths)
            yield from ((folder, source) for folder in (*above, *sorted(below)))

    def _skill_files(self) -> Iterator[tuple[Path, Source]]:
        users, seen = Source(None, self._own_paths), set()
        places = [
            (f"{folder}/{name}", source)
            for folder, source in reversed(list(self._folders()))
            for name in (".agents", ".claude")
        ]
        for folder, source in (*places, (f"{Path.home()}/.agents", users), (self._claude, users)):
            with suppress(OSError), os.scandir(f"{folder}/skills") as entries:
                for skill in sorted(map(Path, entries)):
                    file = next(filter(os.path.exists, (skill / "SKILL.md", skill / "skill.md")), None)
                    if file and (real_path(file), source) not in seen:
                        seen.add((real_path(file), source))
                        yield file, source


def _has_content(file: Path) -> bool:
    with suppress(OSError):
        return file.stat().st_size > 0
    return False
