"""A real `sayso lsp`, driven by pygls's client, answering for a real `sayso acp`."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from lsprotocol import types
from pygls.lsp.client import LanguageClient

from tests.support.model import asks, calls
from tests.support.observe import outcomes, records, suspended
from tests.support.programs import SAYSO, sayso


class Client(LanguageClient):
    def __init__(self, popups):
        super().__init__("test", "1")
        self.popups, self.messages, self.diagnostics = asyncio.Queue(), asyncio.Queue(), asyncio.Queue()
        self.feature(types.WINDOW_SHOW_MESSAGE)(lambda params: self.messages.put_nowait(params.message))
        self.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda params: self.diagnostics.put_nowait(params)
        )

        async def hold(params):
            click = asyncio.Future()
            self.popups.put_nowait(Popup(params, click))
            return await click

        if popups:
            self.feature(types.WINDOW_SHOW_MESSAGE_REQUEST)(hold)

    async def server_exit(self, server):
        self.exit_code = server.returncode

    async def told(self, words):
        while words not in (message := await self.messages.get()):
            pass
        return message


class Popup:
    def __init__(self, params, click):
        self.message, self.titles, self._click = params.message, [a.title for a in params.actions], click

    def click(self, title):
        self._click.set_result(title and types.MessageActionItem(title))


@asynccontextmanager
async def connect(popups=True):
    client = Client(popups)
    await client.start_io(SAYSO, "lsp")
    try:
        async with asyncio.timeout(60):
            await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
            client.initialized(types.InitializedParams())
            yield client
    finally:
        await client.shutdown_async(None)
        client.exit(None)
        await client.stop()


@pytest.fixture
def editor(start_editor, configure):
    configure(approvals={"mode": "manual"})
    return start_editor()


@pytest.mark.parametrize(("title", "outcome"), [("Allow once", "approved"), ("Deny", "denied")])
async def test_a_click_decides(editor, project, home, title, outcome):
    async with connect() as client:
        turn = editor.prompt("/run touch made")
        popup = await client.popups.get()
        assert popup.titles[:2] == ["Deny", "Allow once"]
        assert all(words in popup.message for words in ("touch made", "5 minutes", str(project)))
        popup.click(title)
        await client.told(outcome.capitalize())
    editor.finish(turn)
    assert [(record.outcome, record.decided_by) for record in records(home)] == [(outcome, "inbox:lsp")]
    assert (project / "made").exists() == (outcome == "approved")
    assert client.exit_code == 0


async def test_an_edits_popup_can_allow_all_edits(start_editor, configure, model, home):
    configure(model=model.settings)
    model.script(*(calls(("write_file", {"path": name, "content": "x"})) for name in ("one", "two")))
    editor = start_editor()
    async with connect() as client:
        turn = editor.prompt("go")
        popup = await client.popups.get()
        assert popup.titles[3] == "Allow for session: all edits in the workspace"
        popup.click(popup.titles[3])
        await client.told("Approved")
    editor.finish(turn)
    assert [record.decided_by for record in records(home)] == ["inbox:lsp", "rule:grant"]


async def test_a_late_click_is_told_that_nothing_ran(editor, configure, project, home):
    configure(approvals={"mode": "manual", "timeout": 3})
    async with connect() as client:
        turn = editor.prompt("/run touch made")
        popup = await client.popups.get()
        assert "Nothing ran" in await client.told("Expired")
        popup.click("Allow once")
        assert "Nothing ran" in await client.told("Too late")
    editor.finish(turn)
    assert (outcomes(home), (project / "made").exists()) == ([("expired", False)], False)


async def test_a_click_after_its_owner_died_runs_nothing(editor, project):
    async with connect() as client:
        editor.prompt("/run touch made")
        popup = await client.popups.get()
        editor.process.kill()
        editor.process.wait()
        popup.click("Allow once")
        assert "Nothing ran" in await client.told("Too late")
    assert not (project / "made").exists()


async def test_a_double_click_does_not_answer_the_popup_that_moved_up(editor, start_editor, home):
    async with connect() as client:
        editor.prompt("/run touch first")
        first = await client.popups.get()
        start_editor().prompt("/run touch second")
        second = await client.popups.get()
        assert "Asked by sayso" in second.message
        first.click("Deny")
        await asyncio.sleep(0)
        second.click("Allow once")
        again = await client.popups.get()
        assert (again.message, outcomes(home)[1]) == (second.message, (None, False))
        again.click("Allow once")
        await client.told("Approved")


async def test_a_double_click_does_not_count_because_its_first_half_was_slow(editor, start_editor):
    async with connect() as client:
        editor.prompt("/run touch first")
        first = await client.popups.get()
        start_editor().prompt("/run touch second")
        second = await client.popups.get()
        with suspended(editor.process.pid):
            first.click("Deny")
            await asyncio.sleep(0.7)
            second.click("Allow once")
            await client.told("asked again")
        (await client.popups.get()).click("Allow once")
        await client.told("Approved")


async def test_closing_the_popup_leaves_the_prompt_to_others(editor, home):
    async with connect() as client:
        turn = editor.prompt("/run touch made")
        (await client.popups.get()).click(None)
        # A round trip, after which the server has seen that reply.
        elsewhere = types.TextDocumentIdentifier("file:///a")
        await client.text_document_hover_async(types.HoverParams(elsewhere, types.Position(0, 0)))
    editor.pick(editor.asked(), "allow_once")
    editor.finish(turn)
    assert outcomes(home) == [("approved", True)]


@pytest.mark.parametrize("tail", ["x" * 1000, "a\ntrue\n" * 20, "'[a](https://b)'"], ids=range(3))
async def test_what_cannot_be_shown_whole_cannot_be_allowed(editor, home, tail):
    async with connect() as client:
        editor.prompt(f"/run touch made {tail}")
        popup = await client.popups.get()
        assert popup.titles == ["Deny"]
        popup.click("Allow once")
        await client.told("not offered")
        assert outcomes(home) == [(None, False)]


async def test_questions_are_asked_one_after_another(editor, configure, model, home):
    configure(model=model.settings)
    questions = [
        {"question": "Colour?", "choices": ["Skip", "red"]},
        {"question": "Sizes?", "choices": ["S", "M", "L"], "multi_select": True},
    ]
    model.script(asks(*questions))
    async with connect() as client:
        editor.prompt("go")
        for titles, title in [
            (["(Skip)", "Skip", "red"], "Skip"),
            (["Skip", "S", "M", "L"], "L"),
            (["Done", "S", "M"], "S"),
            (["Done", "M"], "Done"),
        ]:
            popup = await client.popups.get()
            assert popup.titles == titles
            popup.click(title)
        await client.told("Answered")
    assert records(home)[0].answers == ("Skip", ("L", "S"))


async def test_skip_leaves_only_that_optional_question_empty(editor, configure, model, home):
    configure(model=model.settings)
    model.script(asks({"question": "Colour?", "choices": ["red"]}, {"question": "Size?", "choices": ["S"]}))
    async with connect() as client:
        editor.prompt("go")
        for title in ("Skip", "S"):
            (await client.popups.get()).click(title)
        await client.told("Answered")
    assert records(home)[0].answers == ((), "S")


@pytest.mark.parametrize(
    ("popups", "turn", "command"),
    [(True, "/ask Why?", "sayso answer"), (False, "/run touch a", "sayso inbox")],
)
async def test_what_no_popup_can_answer_points_to_the_terminal(editor, home, popups, turn, command):
    async with connect(popups) as client:
        editor.prompt(turn)
        await client.told(command)
        assert outcomes(home) == [(None, False)]


async def test_only_saysos_own_config_is_checked_and_a_broken_store_does_not_stop_that(home, project):
    home.database.write_text("not a database, " * 100)
    uri = home.config_file.as_uri()
    async with connect() as client:
        await client.told("Move it aside")
        for opened in ((project / "config.yaml").as_uri(), uri):
            document = types.TextDocumentItem(opened, "yaml", 1, "aprovals:\n")
            client.text_document_did_open(types.DidOpenTextDocumentParams(document))
        published = await client.diagnostics.get()
        assert (published.uri, len(published.diagnostics)) == (uri, 1)

        change = types.TextDocumentContentChangeWholeDocument("approvals:\n")
        versioned = types.VersionedTextDocumentIdentifier(2, uri)
        client.text_document_did_change(types.DidChangeTextDocumentParams(versioned, [change]))
        assert not (await client.diagnostics.get()).diagnostics


def test_garbage_and_the_end_of_input_end_it_quietly():
    result = sayso("lsp", input="Content-Length: 3\r\n\r\n{{{junk\n")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
