"""`sayso chat` and `sayso demo`, in a terminal and without one."""

import json
import re
import sys

import anyio
import pexpect
import psutil
import pytest

from core.gate.inbox import Inbox
from core.store.state import State
from tests.support.agent import writes
from tests.support.inbox import pending
from tests.support.model import STALL, Status, asks, chunk, runs, says
from tests.support.observe import eventually, outcomes, records
from tests.support.programs import SAYSO, require_program, sayso

# Reports a command that it never asked about, and ends its turn once that is cancelled.
UNASKING_AGENT = """
import json, sys

def send(**frame):
    print(json.dumps({"jsonrpc": "2.0", **frame}), flush=True)

for frame in map(json.loads, sys.stdin):
    if frame["method"] == "session/prompt":
        turn = frame["id"]
        call = {"toolCallId": "c1", "kind": "execute", "rawInput": {"command": "touch x"}}
        update = {"sessionUpdate": "tool_call", "title": "touch x", "status": "completed", **call}
        send(method="session/update", params={"sessionId": "s1", "update": update})
    elif frame["method"] == "session/cancel":
        send(id=turn, result={"stopReason": "cancelled"})
    elif "id" in frame:
        send(id=frame["id"], result={"protocolVersion": 1, "sessionId": "s1"})
"""


@pytest.fixture
def terminal(project, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("PROMPT_TOOLKIT_NO_CPR", "1")
    started = []

    def start(*words):
        started.append(
            pexpect.spawn(SAYSO, list(words), cwd=str(project), encoding="utf-8", dimensions=(40, 120))
        )
        return started[-1]

    yield start
    for child in started:
        child.close(force=True)


def leave(child):
    child.sendline("/exit")
    child.expect(pexpect.EOF)
    assert "Traceback" not in child.before
    return child.wait()


@pytest.mark.parametrize(
    ("script", "code", "shown"),
    [
        ([says("Hello ", "there")], 0, "Hello there\n"),
        ([runs("touch made")], 2, "Blocked"),
        ([asks({"question": "Which?"})], 2, "nobody is present"),
        ([Status(401, {"error": {"message": "bad key"}})], 1, "bad key"),
    ],
)
def test_a_query_exits_with_how_it_went(configure, model, project, script, code, shown):
    configure(model=model.settings)
    model.script(*script)
    done = sayso("chat", "-q", "go", cwd=project)
    assert (done.returncode, shown in done.stdout + done.stderr) == (code, True)
    assert not (project / "made").exists()


def test_a_query_fails_with_no_model_or_a_broken_config(configure, project):
    assert sayso("chat", "-q", "hello", cwd=project).returncode == 1
    configure("approvals:\n  timeout: 0\n")
    done = sayso("chat", "-q", "/help", cwd=project)
    assert done.returncode == 1
    assert done.stderr.startswith("sayso: ")
    assert "approvals.timeout" in done.stderr


def test_a_query_fails_if_a_wrapped_agent_ran_what_is_forbidden(configure, project, tmp_path):
    configure(approvals={"deny": ["touch *"]})
    (agent := tmp_path / "agent.py").write_text(UNASKING_AGENT)
    done = sayso("chat", "-q", "go", "--", sys.executable, str(agent), cwd=project)
    assert "a rule forbids it" in " ".join((done.stdout + done.stderr).split())
    assert done.returncode == 1


def test_piped_messages_run_until_one_fails(configure, project):
    configure(approvals={"single_query_mode": "approve"})
    done = sayso("chat", input="/run echo one\n\n/run exit 4\n/run echo never\n", cwd=project)
    assert (done.returncode, done.stdout) == (1, "one\n(no output)\n[exit code 4]\n")


def test_a_model_cannot_send_the_terminal_codes(configure, model, project):
    configure(model=model.settings)
    model.script(says("a\x1b]0;title\x07"))
    assert sayso("chat", "-q", "go", cwd=project).stdout == "a\\x1b]0;title\\x07\n"


def test_without_a_terminal_the_demo_shows_both_prompts_expire(home):
    done = sayso("demo")
    assert done.returncode == 0
    assert done.stdout.count("✗ Expired") == 2
    assert "is still there" in done.stdout
    assert not home.database.exists()


def test_the_demo_shows_a_confined_commit_and_its_undo():
    require_program("bwrap")
    shown = ["script.sh (confined)", "could not write outside", "says: Overwritten."]
    shown += ["commit is: Overwrite the notes", "says: Buy milk.", "commit is: Add the notes"]
    assert re.search(".*".join(map(re.escape, shown)), sayso("demo").stdout, re.DOTALL)


def test_the_demo_in_a_terminal(terminal):
    demo = terminal("demo")
    demo.expect(r"\d:\d\d left")
    demo.sendline("y")
    demo.expect("own words")
    demo.sendline("2")
    demo.expect("Answered via editor.*SQLite")
    demo.expect("is gone")
    demo.expect("Ctrl-D leaves")
    assert leave(demo) == 0


def test_keys_typed_ahead_and_a_bare_enter_approve_nothing(terminal, home):
    chat = terminal("chat")
    chat.expect("Ctrl-D leaves")
    chat.send("/run touch made\ry\r")
    chat.expect(r"\d:\d\d left")
    chat.sendline("")
    chat.expect("Type one of")
    chat.sendline("n use make")
    chat.expect("Denied")
    assert leave(chat) == 0
    assert [(record.outcome, record.reason) for record in records(home)] == [("denied", "use make")]


def test_one_key_allows_all_edits(terminal, configure, model, project, home):
    configure(model=model.settings)
    model.script(writes("a.py", "1"), writes("b.py", "2"), says("Both are written."))
    chat = terminal("chat")
    chat.expect("Ctrl-D leaves")
    chat.sendline("go")
    chat.expect(r"(?s)all edits in the workspace.*\d:\d\d left")
    chat.sendline("e")
    chat.expect("Both are written")
    assert leave(chat) == 0
    assert [record.decided_by for record in records(home)] == ["editor", "rule:grant"]
    assert (project / "b.py").read_text() == "2"


def test_ctrl_c_cancels_a_stream_and_a_prompt_but_not_the_chat(terminal, configure, model, home):
    configure(model=model.settings, approvals={"mode": "manual"})
    model.script([chunk(content="So **far**"), STALL], runs("touch made"))
    chat = terminal("chat")
    chat.expect("Ctrl-D leaves")
    chat.sendline("go")
    chat.expect("So .{1,8}far")
    chat.sendintr()
    assert model.hung_up.wait(30)
    chat.expect("> ?")
    chat.sendline("again")
    chat.expect(r"\d:\d\d left")
    chat.sendintr()
    chat.expect("Nothing ran")
    assert leave(chat) == 0
    assert outcomes(home) == [("cancelled", False)]


@pytest.mark.parametrize("wrapping", [[], ["--", SAYSO, "acp"]])
def test_several_picks_and_own_words_reach_the_model(terminal, configure, model, wrapping):
    configure(model=model.settings)
    systems = {"question": "Which systems?", "choices": ["Linux", "macOS", "BSD"], "multi_select": True}
    model.script(asks({"question": "What name?"}, systems))
    chat = terminal("chat", *wrapping)
    chat.expect("Ctrl-D leaves")
    chat.sendline("go")
    chat.expect(r"\d:\d\d left")
    # The inner Sayso's form has a field for own words, which is one more question to the outer one.
    chat.send("shop\r1 3\r" + "\r" * bool(wrapping))
    chat.expect("Done")
    assert leave(chat) == 0
    assert model.tool_results() == ["What name?\nAnswer: shop\n\nWhich systems?\nAnswer: Linux, BSD"]


def test_a_query_that_is_not_utf_8_reaches_the_model(configure, model):
    configure(model=model.settings)
    assert sayso("chat", "-q", "caf\udce9").returncode == 0
    assert model.requests[0]["messages"][-1]["content"] == "caf\N{REPLACEMENT CHARACTER}"


def test_a_session_is_taken_up_again(configure, model, project):
    configure(model=model.settings)
    assert "no earlier session" in sayso("chat", "-c", "-q", "x", cwd=project).stderr
    for first in ("apples", "pears"):
        sayso("chat", "-q", first, cwd=project, check=True)
    assert sayso("chat", "--continue", "-q", "more", cwd=project).stdout == "Done.\n"
    assert [message["content"] for message in model.requests[-1]["messages"][1::2]] == ["pears", "more"]
    listed = sayso("chat", "--resume", "-q", "x", cwd=project).stderr
    [apples] = [line.split()[0] for line in listed.splitlines() if "apples" in line]
    sayso("chat", "--resume", apples[:12], "-q", "again", cwd=project, check=True)
    assert [message["content"] for message in model.requests[-1]["messages"][1::2]] == ["apples", "again"]
    assert "no session 'nope'" in sayso("chat", "--resume", "nope", "-q", "x", cwd=project).stderr


def test_ctrl_c_leaves_the_list_of_sessions(configure, model, project, terminal):
    configure(model=model.settings)
    sayso("chat", "-q", "apples", cwd=project, check=True)
    chat = terminal("chat", "--resume")
    chat.expect("Type 1 to 1: ")
    eventually(lambda: psutil.Process(chat.pid).status() == psutil.STATUS_SLEEPING)  # it has begun to read
    chat.sendintr()
    chat.expect(pexpect.EOF)
    assert ("Traceback" in chat.before, chat.wait()) == (False, 130)


def test_the_reply_to_a_message_from_elsewhere_is_printed_once(configure, model, terminal):
    configure(model=model.settings)
    model.script(says("The notes ", "are written."))
    chat = terminal("chat")
    chat.expect("> ")
    session = json.loads(eventually(lambda: sayso("status", "--json").stdout))["session_id"]
    sayso("send", session, "Write the notes", check=True)
    chat.expect("The notes are written")
    assert leave(chat) == 0
    assert "are written" not in chat.before


def test_each_prompt_is_shown_when_they_are_answered_quickly_from_elsewhere(configure, model, terminal, home):
    configure(model=model.settings, approvals={"mode": "manual"})
    model.script(*(runs(f"touch file{number}") for number in range(10)), says("All ten are made."))
    chat = terminal("chat")
    chat.expect("> ")
    session = json.loads(eventually(lambda: sayso("status", "--json").stdout))["session_id"]
    sayso("send", session, "Make ten files", check=True)
    with State(home) as state:
        for number in range(10):
            chat.expect(rf"(?s)Approval.*file{number}.*\d:\d\d left")
            anyio.run(Inbox(state).submit, pending(home)[0].answer("once"))
    chat.expect("All ten are made")
    assert leave(chat) == 0
