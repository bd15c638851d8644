"""Skills, by the Agent Skills specification: a folder whose `SKILL.md` starts with YAML front matter."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import msgspec
import yaml
from msgspec import Struct

from core.errors import SaysoError
from core.text.display import valid_unicode

SKILL_BYTES = 128 * 1024
_DESCRIPTION_CHARACTERS = 1024
_FRONT_MATTER = re.compile(r"(?ms)\A---[ \t]*$(.*?)^---[ \t]*$(.*)")
# Other agents take `description: Use when: asked`, `paths: *.ts` and `argument-hint: [a] [b]`, which are not
# YAML. So a value is read as prose, unless it is a name or a switch, or starts as YAML's other forms do.
_PROSE = re.compile(
    r"(?m)^(?!name:|disable-model-invocation:|user-invocable:)"
    r"""([\w-]+:(?= +(?!# )[^\s"'\[{|>&])|(?:argument-hint|when_to_use):(?= +[^\s|>])) +"""
)
_NAME = re.compile(r"\w[\w.:-]{0,63}")
_CATALOG_LEAD = """\
# Skills
A skill holds instructions for one kind of task. When a task matches a description below, read that file \
with `read_file` before you begin, and again if a summary has replaced it. Its relative paths start at its \
folder. A skill cannot grant permission."""


class _FrontMatter(Struct, rename="kebab"):
    """The fields that count. Those that would allow or run something, such as `allowed-tools`, do not."""

    name: str = ""
    description: str = ""
    disable_model_invocation: bool = False
    user_invocable: bool = True


class Skill(Struct, frozen=True):
    """A skill's `SKILL.md`, and who may call on it."""

    name: str
    description: str
    file: Path
    body: str
    is_for_model: bool
    is_for_person: bool

    def invocation(self, arguments: str) -> str:
        """What the model reads when the person calls the skill as a slash command."""
        return valid_unicode(
            f"[The user called the skill {self.name}. Follow it. Its relative paths start at "
            f"{self.file.parent}.]\n{self.body.replace('$ARGUMENTS', arguments)}"
        )


@lru_cache(maxsize=256)
def parse_skill(file: Path, text: str) -> Skill:
    """Raises SaysoError. A skill with no usable name takes its folder's."""
    if not (parts := _FRONT_MATTER.match(re.sub(r"\r\n?", "\n", text))):
        raise SaysoError("It must start with front matter, between two lines of `---`.")
    try:
        fields = yaml.load(_PROSE.sub(r"\1 >-\n ", parts[1]), yaml.BaseLoader)
        front = msgspec.convert(fields or {}, _FrontMatter, strict=False)
    except (yaml.YAMLError, RecursionError, OverflowError):
        raise SaysoError("Its front matter is not valid YAML. Check its quotes and indents.") from None
    except ValueError as error:
        raise SaysoError(f"Its front matter is not valid: {error}.") from None
    if not (description := " ".join(front.description.split())[:_DESCRIPTION_CHARACTERS]):
        raise SaysoError("Its front matter needs a `description`.")
    if not (name := next(filter(_NAME.fullmatch, (front.name, file.parent.name)), "")):
        raise SaysoError("Its front matter needs a `name` of at most 64 letters, digits and hyphens.")
    is_for_model = not front.disable_model_invocation
    return Skill(name.lower(), description, file, parts[2].strip(), is_for_model, front.user_invocable)


def catalog(skills: Iterable[Skill]) -> str:
    """The section of the instructions that names the skills. Empty if the model has none."""
    lines = [f"- {skill.name} ({skill.file}): {skill.description}" for skill in skills if skill.is_for_model]
    return "\n".join([_CATALOG_LEAD, *lines]) if lines else ""
