"""What a tool is, how its arguments are described to the model, and what it may use in a call."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from typing import Any, Generic, Literal, TypeVar, cast

from msgspec import Meta, Struct, field, inspect
from msgspec.structs import replace

from core.agent.context import AgentContext
from core.agent.images import fit_image
from core.errors import SaysoError
from core.gate.approval import Approval
from core.gate.context import new_call_id
from core.gate.describe import presentable_input, presentable_title
from core.gate.for_model import explain_refusal
from core.gate.session import SessionGate
from core.models.messages import Image, ToolSpec
from core.policy.actions import Action
from core.prompts import Outcome, Question
from core.session.session import Session
from core.session.steps import Card

Arguments = TypeVar("Arguments")
StepKind = Literal["execute", "read", "edit", "search", "think", "fetch", "other"]

_JSON_TYPES = {
    inspect.StrType: "string",
    inspect.IntType: "integer",
    inspect.FloatType: "number",
    inspect.BoolType: "boolean",
}


class ToolError(SaysoError):
    """The call did not succeed. The model reads the message."""


class Requested(Struct, frozen=True):
    """A tool call, in the form that the session keeps for `/retry`."""

    name: str
    arguments: str
    by_model: bool


class Step(Struct):
    """One call of a tool. The tool asks through it for consent, and shows its progress."""

    requested: Requested
    agent: AgentContext
    # Sayso's own id, because models repeat theirs.
    id: str = field(default_factory=new_call_id)
    # What the gate last said.
    outcome: Outcome | None = None
    # The pictures that go with its result.
    images: tuple[Image, ...] = ()

    @property
    def session(self) -> Session:
        return self.agent.session

    @property
    def gate(self) -> SessionGate:
        return self.session.gate

    def open_card(self, title: str, kind: StepKind, arguments: dict[str, Any]) -> None:
        title = presentable_title(f"{self.agent.name}: {title}" if self.agent.name else title)
        card = Card(title, kind, arguments=presentable_input(arguments), tool=self.requested.name)
        self.session.steps.open(self.id, card)

    async def permit(self, action: Action, recheck: Callable[[], Awaitable[None]] | None = None) -> Approval:
        """Return only if `action` may happen now. It is then on record as having run.

        `recheck` raises if, after the wait for a yes, the action is no longer the one that was shown.
        """
        await self.agent.conversation.save()
        action = replace(action, asker=self.agent.asker)
        self.outcome = approval = await self.gate.approve(action, self.id, self.requested)
        if not approval.approved:
            raise ToolError(explain_refusal(approval))
        if recheck:
            await recheck()
        await self.gate.mark_ran(approval)
        self.session.steps.update(self.id, "in_progress")
        self.agent.conversation.call_started()
        await self.agent.conversation.save()
        return approval

    async def show_image(self, data: bytes, name: str) -> str:
        """Give the model a picture with the result. Returns a sentence about it, or raises SaysoError."""
        sentence, image = await fit_image(data, name)
        self.images += (image,)
        return sentence

    async def ask(self, questions: Sequence[Question]) -> Outcome:
        await self.agent.conversation.save()
        if asker := self.agent.asker:
            questions = [replace(each, question=f"{asker} asks: {each.question}") for each in questions]
        self.outcome = await self.gate.clarify(questions, self.id, request=self.requested)
        return self.outcome


class Tool(Struct, Generic[Arguments], frozen=True):
    """A tool: what the model is told of it, the type of its arguments, and its code."""

    name: str
    description: str
    kind: StepKind
    arguments: type[Arguments]
    title: Callable[[Arguments], str]
    # Returns what the model reads, or raises SaysoError.
    run: Callable[[Arguments, Step], Awaitable[str]]
    # The JSON Schema of the arguments, where their type does not give it.
    schema: dict[str, Any] | None = None

    @property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.schema or _schema_of(cast(type, self.arguments)))


def about(description: str) -> Meta:
    """What the model is told of an argument."""
    return Meta(description=description)


@cache
def _schema_of(arguments: type) -> dict[str, Any]:
    return _plain_schema(inspect.type_info(arguments))


def _plain_schema(kind: inspect.Type) -> dict[str, Any]:
    """msgspec's own schemas have references, unions and patterns, which some model servers refuse."""
    match kind:
        case inspect.Metadata(type=inner, extra_json_schema=extra):
            return _plain_schema(inner) | (extra or {})
        case inspect.UnionType(types=types):
            return _plain_schema(types[0])
        case inspect.StructType(fields=fields):
            required = [field.name for field in fields if field.required]
            properties = {field.name: _plain_schema(field.type) for field in fields}
            return {"type": "object", "properties": properties, "required": required}
        case inspect.ListType(item_type=item, max_length=most):
            return {"type": "array", "items": _plain_schema(item)} | ({"maxItems": most} if most else {})
        case inspect.LiteralType(values=values):
            return {"type": "string", "enum": list(values)}
    return {"type": _JSON_TYPES[type(kind)]}
