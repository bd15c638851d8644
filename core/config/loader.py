"""From the text of a config to `Settings`, with everything that is wrong with it. No I/O."""

from collections.abc import Callable, Iterator
from collections.abc import Mapping as Environment
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import NODEFAULT
from msgspec.structs import replace

from core.config import command_rules, hosts, scalars, schema, tree, variables
from core.config.errors import ConfigError, Problem, UnreadableError, quoted
from core.config.schema import Key, Shape
from core.config.settings import ProjectSettings, Settings, TransportSettings
from core.config.tree import Entry, Mapping, Node, Scalar, Sequence
from core.text.time_format import format_duration

MAX_PROBLEMS = 50
_HOLDS_SECRETS = ("transports", "mcp_servers")
_DESTINATIONS: dict[Key, Callable[[str], str]] = {
    ("sandbox", "hosts"): hosts.parse_host,
    ("sandbox", "ports"): hosts.parse_port,
}
_ABSENT: Any = object()


class Reading(NamedTuple):
    # Where a problem is fatal, the default stands in for that value. Such settings must not be used.
    settings: Settings
    problems: list[Problem]


def read(text: str, environ: Environment[str, str]) -> Reading:
    try:
        document = tree.parse(text)
    except UnreadableError as error:
        return Reading(Settings(), [error.problem])
    reader = _Reader(environ)
    settings = reader.value(document, schema.root(), ())
    if settings is _ABSENT:
        settings = Settings()
    keys = {variables.key_variable(model) for model in (settings.model, settings.reviewer.model) if model}
    secrets, of_transports = keys.union(*reader.secrets.values()), reader.secrets["transports"]
    settings = replace(
        settings, secret_variables=frozenset(secrets), transport_variables=frozenset(of_transports)
    )
    return Reading(settings, [*reader.problems, *_delays_past_deadline(settings, document)])


def _delays_past_deadline(settings: Settings, document: Node) -> Iterator[Problem]:
    timeouts = {"approval": settings.approvals.timeout, "question": settings.agent.clarify_timeout}
    for name, transport in settings.transports.items():
        key = ("transports", name, "after")
        for kind, timeout in timeouts.items():
            if transport.enabled and transport.after >= timeout and (node := tree.find(document, key)):
                message = (
                    f"Each {kind} expires after {format_duration(timeout)}, before it is sent here. "
                    "Make this delay shorter."
                )
                yield Problem(node.span, ".".join(key), message, fatal=False)


class _Reader:
    """Converts YAML nodes to the values that their shapes call for, and collects the problems."""

    def __init__(self, environ: Environment[str, str]) -> None:
        self._environ = environ
        self._unset_by_transport: dict[str, str] = {}
        self.problems: list[Problem] = []
        self.secrets: dict[str, set[str]] = {section: set() for section in _HOLDS_SECRETS}

    def value(self, node: Node, shape: Shape, key: Key) -> Any:
        """What `node` means, or `_ABSENT` if it is empty or wrong."""
        try:
            if shape.struct is TransportSettings:
                return self._transport(node, shape, key)
            if shape.kind == "free":
                return self._free(node, key)
            if tree.is_null(node) and shape.struct is not ProjectSettings:
                return _ABSENT
            if shape.struct is ProjectSettings:
                return self._project(node, shape, key)
            if shape.kind == "list":
                return self._list(node, shape, key)
            if shape.is_mapping:
                return self._section(node, shape, key)
            return self._scalar(node, shape, key)
        except ConfigError as error:
            if isinstance(error, variables.UnsetVariableError) and key[0] == "transports":
                self._unset_by_transport.setdefault(key[1], f"{'.'.join(key)}: {error}")
            else:
                self._report(node, key, str(error))
            return _ABSENT

    def _scalar(self, node: Node, shape: Shape, key: Key) -> object:
        if not isinstance(node, Scalar):
            raise ConfigError("This must be a single value. If it is text, put quotes around it.")
        if key[-2:] == ("model", "api_key_env"):
            return scalars.variable_name(node.text)
        if key[0] in _HOLDS_SECRETS:
            self.secrets[key[0]] |= variables.secrets_in(node.text)
        text = variables.expand(node.text, self._environ)
        if shape.is_path:
            return scalars.path(text)
        if shape.kind == "text" and text and key[-2:] in _DESTINATIONS:
            return _DESTINATIONS[key[-2:]](text)
        try:
            return scalars.convert(text, shape, lambda note: self._report(node, key, note, fatal=False))
        except ConfigError:
            if text == node.text:
                raise
        # The message quotes the value, which may be a secret. Let it quote the `${VAR}` instead.
        return scalars.convert(node.text, shape, lambda _: None)

    def _list(self, node: Node, shape: Shape, key: Key) -> tuple[str, ...]:
        if isinstance(node, Mapping):
            raise ConfigError('This must be a list, such as `["one", "two"]`.')
        items = node.items if isinstance(node, Sequence) else [node]
        for item in items:
            if isinstance(item, Scalar) and item.is_folded:
                message = f"These lines are read as one item, {quoted(item.text)}. Give each its own `- `."
                self._report(item, key, message, fatal=False)
            elif isinstance(item, Scalar) and item.plain and ", " in f"{item.text} ":
                message = f"{quoted(item.text)} is read as one item. Write `[one, two]`, or put it in quotes."
                self._report(item, key, message, fatal=False)
        if isinstance(node, Scalar):
            items = [Scalar(node.span, line) for line in node.text.splitlines()]
        # An item is text even if it reads as null: `~` is a folder here.
        texts = [replace(item, plain=False) if isinstance(item, Scalar) else item for item in items]
        values = [self.value(item, Shape("text", is_path=shape.is_path), key) for item in texts]
        if key[-2:] in (("approvals", "deny"), ("approvals", "ask")):
            for item, value in zip(items, values, strict=True):
                if value is not _ABSENT and (problem := command_rules.problem_with(value)):
                    self._report(item, key, problem)
        return tuple(value for value in values if value is not _ABSENT and (value or key[-1] == "args"))

    def _section(self, node: Node, shape: Shape, key: Key) -> Any:
        values = self._entries(node, shape, key)
        if shape.kind == "named":
            return values
        for name, field in shape.fields.items():
            if field.default is NODEFAULT and name not in values:
                raise ConfigError(f"This needs `{name}`. {field.description}")
        return shape.struct(**values)

    def _entries(self, node: Node, shape: Shape, key: Key) -> dict[str, Any]:
        if not isinstance(node, Mapping):
            names = ", ".join(f"`{name}:`" for name in list(shape.fields)[:3]) or "`name: value`"
            raise ConfigError(f"This must be a section, with keys such as {names} on lines of their own.")
        values = {}
        for name, entry in node.entries.items():
            # `approvals:` indented by mistake is not a transport.
            if (field := shape.child(name)) is None or (key, name) == (("transports",), "approvals"):
                self._unknown(entry, (*key, name))
            elif (value := self.value(entry.value, field, (*key, name))) is not _ABSENT:
                values[name] = value
        return values

    def _transport(self, node: Node, shape: Shape, key: Key) -> TransportSettings:
        if tree.is_null(node):
            return TransportSettings()
        if isinstance(node, Scalar) and node.text.lower() in scalars.FLAGS:
            return TransportSettings(enabled=scalars.FLAGS[node.text.lower()])
        options = self._entries(node, shape, key)
        common = {name: options[name] for name in shape.fields if name in options}
        return TransportSettings(**common, options=options, problem=self._unset_by_transport.get(key[1], ""))

    def _project(self, node: Node, shape: Shape, key: Key) -> ProjectSettings:
        folder = scalars.path(variables.expand(key[-1], self._environ))
        if not Path(folder).is_absolute() or "*" in folder:
            raise ConfigError("A project is one folder. Write its whole path, such as `~/code/shop`.")
        values = {} if tree.is_null(node) else self._entries(node, shape, key)
        given = tuple(
            (section, name)
            for section in values
            for name in shape.fields[section].fields
            if (found := tree.find(node, (section, name))) and not tree.is_null(found)
        )
        return ProjectSettings(**values, folder=folder, given=given)

    def _free(self, node: Node, key: Key) -> object:
        if isinstance(node, Mapping):
            return self._entries(node, schema.FREE, key)
        if isinstance(node, Sequence):
            values = [self.value(item, schema.FREE, key) for item in node.items]
            return [value for value in values if value is not _ABSENT]
        if node.is_null:
            return None
        text = self._scalar(node, schema.FREE, key)
        return scalars.guess(node.text) if node.plain and text == node.text else text

    def _unknown(self, entry: Entry, key: Key) -> None:
        if key[-1].startswith("x-"):
            return
        near = schema.suggest(key) if len(self.problems) < MAX_PROBLEMS else None
        message = "Unknown key, ignored." + (f" Did you mean `{near}`?" if near else "")
        if near == "approvals.deny" or any("deny" in name.lower() for name in _keys_in(entry)):
            message += " THE DENY RULES HERE ARE NOT IN FORCE: they belong at `approvals.deny`."
            self.problems.append(Problem(entry.key.span, ".".join(key), message, fatal=False))
        else:
            self._report(entry.key, key, message, fatal=False)

    def _report(self, node: Node, key: Key, message: str, *, fatal: bool = True) -> None:
        # Past the limit, one error still gets in: a flood of warnings must not make a config valid.
        if len(self.problems) < MAX_PROBLEMS or (fatal and not self.problems[-1].fatal):
            self.problems.append(Problem(node.span, ".".join(key), message, fatal))


def _keys_in(entry: Entry) -> Iterator[str]:
    yield entry.key.text
    if isinstance(entry.value, Mapping):
        for inner in entry.value.entries.values():
            yield from _keys_in(inner)
