"""The built-in agent as a session's driver, with its conversation, tools and commands."""

from collections.abc import Mapping
from functools import partial

import msgspec

from core.agent.context import AgentContext
from core.agent.conversation import Called, Conversation, Entry
from core.agent.diagnostics.checkers import Checkers
from core.agent.files.documents import Documents
from core.agent.images import fit_pasted
from core.agent.jobs import Jobs
from core.agent.loop import Loop
from core.agent.mcp.servers import McpServers
from core.agent.project.project import Project
from core.agent.project.skills import Skill
from core.agent.sub_agents import sub_agent_tool
from core.agent.tool import Requested
from core.agent.tools.clarify import CLARIFY
from core.agent.tools.plan import PLAN
from core.config.settings import McpServerSettings, SessionMode
from core.gate.describe import presentable_title
from core.gate.expired import ExpiredStep
from core.models.catalog import HOW_TO_SET_UP
from core.models.messages import Message, RefusalError, ToolCall, UserMessage
from core.session.driver import SlashCommand
from core.session.events import Changed
from core.session.session import Session
from core.session.turn import Ending, Turn, UserInput
from core.text.display import code_span

_CUT_SHORT = "The reply reached the model's output limit (`model.max_output_tokens`)."
_FORGOTTEN = "The model will not see this turn again, as it would refuse every later one too."
_AFTER_REFUSAL = "A request was refused here, and its turn was removed. Steps in it may have changed files."
# `/help` shows a description as Markdown, in which these could begin a link or a tag.
_NO_MARKUP = str.maketrans("[]<>", "()()")


class Agent:
    """The `Driver` of the built-in agent. It holds the conversation, and what the tools work with."""

    # Its loops tell the turn's limits of each call themselves.
    is_in_step = False

    def __init__(self, session: Session, mcp_servers: Mapping[str, McpServerSettings]) -> None:
        """`mcp_servers` are the client's, which add to those of the config."""
        self._session = session
        self._gate = session.gate
        self._conversation = conversation = Conversation(session.journal)
        self._mcp = McpServers(session, mcp_servers)
        self._project = Project(session)
        jobs, documents = Jobs(session), Documents(session, conversation)
        context = AgentContext(session, conversation, documents, Checkers(session), jobs)
        own_tools = (CLARIFY, PLAN, sub_agent_tool(self._project, self._mcp))
        self._loop = Loop(context, self._project, self._mcp, own_tools)
        self._commands = {
            "run": SlashCommand("Run a command through the gate", self._run_command, "COMMAND"),
            "ask": SlashCommand("Put a question to yourself", self._ask, "QUESTION | CHOICE | CHOICE"),
            "compact": SlashCommand("Replace the conversation with a summary, to make room", self._compact),
            "jobs": SlashCommand(
                "List the jobs and their addresses; `/jobs stop N` stops one", jobs.list_or_stop
            ),
        }
        self._skill_names = {skill.name for skill in self._project.skills()}
        # The conversation as it was before the running turn.
        self._before_turn: list[Message] = []

    @property
    def commands(self) -> dict[str, SlashCommand]:
        """Its own commands, and one for each skill that the person may call."""
        return self._commands | {
            skill.name: SlashCommand(
                presentable_title(skill.description).translate(_NO_MARKUP), partial(self._use_skill, skill)
            )
            for skill in self._project.skills()
            if skill.is_for_person and not self._is_own_command(skill.name)
        }

    def start_servers(self) -> None:
        """Start the MCP servers, so that they are ready for the first message."""
        self._mcp.follow_settings()

    async def run(self, turn: Turn, message: UserInput | None) -> Ending:
        is_answer, self._loop.awaits_answer = self._loop.awaits_answer, False
        if not self._gate.settings.model.name:
            if is_answer and message:
                self._session.log.note(f"Answer: {code_span(message.text, 400)}")
                return "finished"
            self._session.log.note(HOW_TO_SET_UP)
            turn.failure = turn.told_failure = "No model is set up. Run `sayso setup`."
            return "failed"
        self._hear_news()
        if message:
            self._before_turn = list(self._conversation.messages)
            self._conversation.add(await fit_pasted(_for_model(message)))
        await self._conversation.save()
        try:
            reply = await self._loop.run()
        except RefusalError as error:
            self._conversation.rewrite([*self._before_turn, UserMessage(f"[{_AFTER_REFUSAL}]")])
            turn.failure = turn.told_failure = str(error)
            self._session.log.note(f"{error} {_FORGOTTEN}")
            return "refusal"
        if not (reply and reply.cut_short):
            return "finished"
        turn.failure = turn.told_failure = _CUT_SHORT
        self._session.log.note(f"{_CUT_SHORT} Send a message to go on.")
        return "out_of_tokens"

    async def repeat(self, step: ExpiredStep) -> bool:
        asked = msgspec.convert(step.request, Requested)
        await self._call_for_person(asked.name, asked.arguments, by_model=asked.by_model)
        if self._loop.awaits_answer:
            self._session.interrupt("needs_person")
        return asked.by_model

    async def set_mode(self, mode: SessionMode) -> None:
        """The model reads of the mode in its next instructions."""

    def interrupt(self) -> None:
        """Cancelling the turn stops all that this agent does."""

    def restore(self) -> None:
        self._conversation.restore(self._session.journal.entries("model", Entry))

    def begin_turn(self) -> None:
        self._conversation.mend()
        self._before_turn = list(self._conversation.messages)
        self._follow_skills()
        self._project.point_out_deny_rules()

    def end_turn(self) -> None:
        self._conversation.mend()
        self._hear_news()
        self._follow_skills()

    def _follow_skills(self) -> None:
        """Read the project anew, and have clients list the commands again if the skills have changed."""
        self._project.forget()
        names = {skill.name for skill in self._project.skills()}
        for name in filter(self._is_own_command, names):
            self._project.warn_once(f"`/{name}` is Sayso's own command. Rename that skill to call it.")
        if names != self._skill_names:
            self._skill_names = names
            self._session.log.emit(Changed("commands"))

    def _is_own_command(self, name: str) -> bool:
        return name in self._commands or name in self._session.common_commands

    def _hear_news(self) -> None:
        for news in self._session.take_news():
            self._conversation.add(UserMessage(f"[{news}]"))

    async def _call_for_person(self, tool: str, arguments: str, *, by_model: bool = False) -> Ending:
        """Make a call with no model, through the same gate. The model hears of it with the next message."""
        self._loop.awaits_answer = False
        toolbox = await self._loop.toolbox(with_mcp=by_model)
        self._conversation.add(Called(call := ToolCall("", tool, arguments)))
        result = await self._loop.call(toolbox, call, by_model=by_model)
        self._conversation.report(call, result.text, result.images)
        return "failed" if result.failed else "finished"

    async def _run_command(self, command: str) -> Ending:
        return await self._call_for_person("terminal", msgspec.json.encode({"command": command}).decode())

    async def _ask(self, text: str) -> Ending:
        question, *choices = (part.strip() for part in text.split("|"))
        arguments = {"questions": [{"question": question, "choices": choices}]}
        return await self._call_for_person("clarify", msgspec.json.encode(arguments).decode())

    async def _use_skill(self, skill: Skill, arguments: str) -> Ending:
        assert self._session.turn
        sent = self._session.turn.message
        message = _for_model(sent)
        prepared = UserMessage(f"{skill.invocation(arguments)}\n\n{message.text}", message.images)
        return await self._session.work(UserInput(sent.text, prepared=prepared))

    async def _compact(self, focus: str) -> Ending:
        if not self._gate.settings.model.name:
            self._session.log.note(HOW_TO_SET_UP)
            return "failed"
        if not await self._loop.model.compact(focus, everything=True):
            self._session.log.note("There is nothing to compact.")
        return "finished"


def _for_model(sent: UserInput) -> UserMessage:
    return sent.prepared if isinstance(sent.prepared, UserMessage) else UserMessage(sent.text)
