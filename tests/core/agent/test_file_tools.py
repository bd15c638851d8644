"""Reading and editing in the real process: what is written is what was shown, and nothing else changes."""

import os
import subprocess
from pathlib import Path

import pytest

from core.errors import SaysoError
from core.files import no_follow
from tests.support.agent import edits, load, reads, searches, set_mode, writes
from tests.support.editor import PROMPT_METHODS, ClientError
from tests.support.model import calls, delegates, runs
from tests.support.observe import outcomes
from tests.support.programs import require_program

FS = {"fs": {"readTextFile": True, "writeTextFile": True}}
TOKEN = "ghp_" + "a1B2c3D4" * 5


def diff_in(asked):
    return next(item for item in asked["params"]["toolCall"]["content"] if item["type"] == "diff")


def test_an_edit_shows_its_diff_and_place_and_waits(agent, model, project):
    file = project / "a.txt"
    file.write_text("one\ntwo\n")
    model.script(edits("a.txt", "two", "2"), edits("a.txt", "one", "1"))
    turn = agent.prompt("go")
    asked = agent.asked()
    assert diff_in(asked) == {
        "type": "diff",
        "path": str(file),
        "oldText": "one\ntwo\n",
        "newText": "one\n2\n",
    }
    assert agent.updates("tool_call_update")[0]["locations"] == [{"path": str(file), "line": 2}]
    assert "@@ -1,2 +1,2 @@\n one\n-two\n+2" in agent.said()
    assert file.read_text() == "one\ntwo\n"
    agent.pick(asked, "allow_once")
    agent.pick(agent.asked(), "deny")
    agent.finish(turn)
    assert file.read_text() == "one\n2\n"
    assert [result[:6] for result in model.tool_results()] == ["Edited", "DENIED"]


def test_untouched_bytes_stay_as_they_were(agent, model, project):
    cases = {
        "crlf": (b"a\r\nb\r\nz\r\n", b"c\r\nd\r\nz\r\n"),
        "mixed": (b"x\na\r\nb\r\nz\n", b"x\nc\r\nd\r\nz\n"),
        "latin1": (b"\xe9\na\nb\n", b"\xe9\nc\nd\n"),
        "bom": (b"\xef\xbb\xbfa\nb\n", b"\xef\xbb\xbfc\nd\n"),
        "utf16": ("é\r\na\r\nb".encode("utf-16"), "é\r\nc\r\nd".encode("utf-16")),
        "utf16be": ("\ufeffa\nb".encode("utf-16-be"), "\ufeffc\nd".encode("utf-16-be")),
        "no-last-newline": (b"\x0c\ra\nb", b"\x0c\rc\nd"),
    }
    for name, (before, _) in cases.items():
        (project / name).write_bytes(before)
        model.script(edits(name, "a\nb", "c\nd"))
    model.script(edits("latin1", "c", "€"))
    set_mode(agent, "accept_edits")
    agent.turn("go")
    assert {name: (project / name).read_bytes() for name in cases} == {n: a for n, (_, a) in cases.items()}
    assert "cannot be stored in a file saved as latin-1" in model.tool_results()[-1]


def test_mode_and_links_are_kept(agent, model, project):
    for name in ("script", "target", "twin"):
        (project / name).write_text("old text")
    (project / "script").chmod(0o751)
    (project / "link").symlink_to("target")
    (project / "other-twin").hardlink_to(project / "twin")
    model.script(
        *(edits(name, "old text", "new") for name in ("script", "link", "twin")), writes("d/e/f", "x")
    )
    set_mode(agent, "accept_edits")
    agent.turn("go")
    assert {(project / name).read_text() for name in ("script", "target", "other-twin")} == {"new"}
    assert (project / "script").stat().st_mode & 0o777 == 0o751
    assert (project / "link").is_symlink()
    (project / "usual").touch()
    assert (project / "d/e/f").stat().st_mode == (project / "usual").stat().st_mode
    assert (project / "d/e").stat().st_mode == project.stat().st_mode
    assert not list(project.glob(".*"))


@pytest.mark.parametrize("meanwhile", ["changed", "created", "link moved", "became a link"])
def test_an_edit_is_refused_if_its_file_changes_while_it_waits(agent, model, project, home, meanwhile):
    file, first, second = project / "file", project / "first", project / "second"
    first.write_text("old")
    second.write_text("old")
    if meanwhile == "link moved":
        file.symlink_to(first)
    elif meanwhile != "created":
        file.write_text("old")
    model.script(writes("file", "new"))
    turn = agent.prompt("go")
    asked = agent.asked()
    if "link" in meanwhile:
        file.unlink()
        file.symlink_to(second)
    else:
        file.write_text("old, and mine")
    agent.pick(asked, "allow_once")
    agent.finish(turn)
    assert all(each.read_text().startswith("old") for each in (file, first, second))
    assert "changed while the edit waited" in model.tool_results()[0]
    assert outcomes(home) == [("approved", False)]


@pytest.mark.platforms("linux", reason="Linux's own tools")
def test_a_change_by_a_command_survives_and_is_not_overwritten_unseen(
    use_model, start_editor, model, project
):
    (project / "f").write_text("a b\n")
    model.script(reads("f"), runs("sed -i s/a/A/ f"), writes("f", "a B\n"), reads("f"), edits("f", "b", "B"))
    start_editor("--yolo").turn("go")
    assert (project / "f").read_text() == "A B\n"
    assert "Read it again" in model.tool_results()[2]


@pytest.mark.platforms("linux", reason="Linux's own tools")
def test_a_refused_edit_is_asked_about_again_as_a_command(agent, model, project):
    (project / "f").write_text("a")
    model.script(edits("f", "a", "b"), runs("sed -i s/a/b/ f"), runs("echo b > f"))
    agent.turn("go", "deny", "deny", "deny")
    assert (project / "f").read_text() == "a"


def test_the_card_is_redacted_and_spelt_out_while_the_file_is_exact(agent, model, project):
    content = f"key = '{TOKEN}'\nx\u202ey\n"
    model.script(writes("f.py", content))
    turn = agent.prompt("go")
    asked = agent.asked()
    agent.pick(asked, "allow_once")
    agent.finish(turn)
    assert diff_in(asked)["newText"] == "key = 'ghp_[redacted]'\nx\\u202ey\n"
    assert TOKEN not in str(agent.frames)
    assert (project / "f.py").read_text() == content


def test_nothing_of_a_secret_file_reaches_the_model_without_a_yes(use_model, start_editor, model, project):
    use_model(approvals={"mode": "manual", "denial_breaker_threshold": 0})
    (project / ".env").write_text("A=hunter\nB=other\n")
    (project / "notes").symlink_to(".env")
    guesses = [
        edits(".env", "hunter", "x"),
        edits(".env", "wrong", "x"),
        writes(".env", "A=hunter\nB=other\n"),
    ]
    model.script(reads(".env"), reads("notes"), *guesses, reads("notes"))
    editor = start_editor()
    set_mode(editor, "accept_edits")
    editor.turn("go", *["deny"] * 5, "allow_once")
    *refused, allowed = model.tool_results()
    assert len(set(refused)) == 1
    assert "hunter" in allowed
    assert "B=other" not in str(editor.sent(*PROMPT_METHODS)[2])


def test_a_secret_that_is_a_link_to_an_ordinary_name_stays_one(use_model, start_editor, model, project):
    use_model(approvals={"mode": "manual", "denial_breaker_threshold": 0})
    dotfiles = Path.home() / "dotfiles"
    dotfiles.mkdir()
    for link, file in (
        (Path.home() / ".zshrc", dotfiles / "zshrc"),
        (project / ".env", project / "dev.conf"),
    ):
        file.write_text("KEY=hunter2\n")
        link.symlink_to(file)
    (dotfiles / "README").write_text("no KEY here\n")
    asked = [reads("~/.zshrc"), reads(dotfiles / "zshrc"), runs("cat ~/dotfiles/zshrc"), reads(".env")]
    asked += [edits(".env", "KEY", "K"), writes(".env", "")]
    model.script(*asked, searches(pattern="KEY", path=".env"), searches(pattern="KEY", path=str(dotfiles)))
    set_mode(editor := start_editor(), "accept_edits")
    editor.turn("go", *["deny"] * len(asked))
    assert "hunter2" not in str(model.tool_results())
    assert model.tool_results()[-1] == f"{dotfiles / 'README'}:1: no KEY here"
    assert (project / ".env").read_text() == "KEY=hunter2\n"


def test_a_folders_path_is_not_written_as_a_file(agent, model, project):
    set_mode(agent, "accept_edits")
    model.script(writes("docs/", ""))
    agent.turn("go")
    assert ("names a folder" in model.tool_results()[0], (project / "docs").exists()) == (True, False)


def test_the_modes(agent, model, project, tmp_path):
    set_mode(agent, "plan")
    model.script(writes("planned", "x"), runs("touch planned"))
    agent.turn("go")
    assert "Plan mode" in model.requests[0]["messages"][0]["content"]
    assert all(result.startswith("BLOCKED") for result in model.tool_results())
    set_mode(agent, "accept_edits")
    model.script(writes("inside", "x"), writes(tmp_path / "outside", "x"), writes(".git/hooks/x", "x"))
    agent.turn("go", "deny", "deny")
    assert [file.name for file in project.iterdir()] == ["inside"]
    (more := tmp_path / "more").mkdir()
    agent.session = agent.new_session(additionalDirectories=[str(more)])
    set_mode(agent, "accept_edits")
    model.script(writes(more / "f", "x"))
    agent.turn("go")
    assert (more / "f").exists()


def test_bad_calls_go_back_to_the_model(agent, model, project):
    (project / "twice").write_text("a a")
    (project / "binary").write_bytes(b"\x89PNG\0\0\0\rIHDR")
    (project / "loop").symlink_to("loop")
    (project / "odd").symlink_to(os.fsdecode(b"\xe9"))
    os.mkfifo(project / "pipe")
    expected = [
        (calls(("teleport", {})), "no tool 'teleport'"),
        (calls(("read_file", {})), "missing required field `path`"),
        (calls(("search", {"querry": "x"})), "unknown field `querry`"),
        (calls(("write_file", '{"path": "x", "content": "')), "not valid"),
        (reads("missing"), "no file missing"),
        (reads("."), "is a folder"),
        (reads("pipe"), "not a regular file"),
        (reads("binary"), "binary"),
        (reads("a\0b"), "NUL"),
        (reads("x" * 300), "too long"),
        (reads("file://[x"), "not a valid"),
        (reads("twice", offset=9), "only 1 line"),
        (reads("twice/below"), "Not a directory"),
        (edits("missing", "a", "b"), "write_file"),
        (edits("twice", "a", "b"), "2 times"),
        (edits("twice", "z", "b"), "not in the file"),
        (writes("twice", "a a"), "nothing to change"),
        (writes("binary", "x"), "binary"),
        (reads("odd"), "not a Unicode name"),
        (reads("loop"), "symbolic links"),
    ]
    model.script(*(reply for reply, _ in expected))
    assert agent.turn("go") == "Done."
    for result, (_, words) in zip(model.tool_results(), expected, strict=True):
        assert words in result


def test_huge_files_are_capped_with_a_note(agent, model, project):
    (project / "long").write_text("".join(f"line {n}\n" for n in range(1, 5001)))
    (project / "huge").write_text("é" * 5_000_000)
    model.script(reads("long"), reads("long", offset=4999, limit=1), reads("huge"), edits("huge", "é", "e"))
    agent.turn("go")
    start, part, huge, edit = model.tool_results()
    assert start.endswith("line 2000\n\n[Lines 1 to 2000 of 5,000. For more, set offset to 2001.]")
    assert part.startswith("line 4999\n\n[")
    assert len(huge) < 51_000
    assert "Only its first 8 MiB" in huge
    assert "too large to edit" in edit


class Buffers:
    """An editor's open files. Like Zed, it saves on a write, and answers "" for a missing file."""

    def __init__(self):
        self.open, self.written = {}, []
        self.handlers = {"fs/read_text_file": self.read, "fs/write_text_file": self.write}

    def read(self, params):
        path = Path(params["path"])
        if path.name == "refused":
            raise ClientError(-32603)
        if not path.exists():
            return {"content": ""}
        return {"content": self.open.setdefault(path.name, path.read_text("utf-8-sig", errors="replace"))}

    def write(self, params):
        path = Path(params["path"])
        if path.name == "read-only":
            raise ClientError(-32603)
        self.written.append(path.name)
        self.open[path.name] = params["content"]
        path.write_text(params["content"])


@pytest.fixture
def buffers(use_model, start_editor):
    buffers = Buffers()
    buffers.editor = start_editor("--yolo", capabilities=FS, handlers=buffers.handlers)
    return buffers


def test_the_editors_buffer_is_read_and_written(buffers, model, project):
    for name in ("f", "refused", "read-only"):
        (project / name).write_text("saved\n")
    buffers.open["f"] = "unsaved\n"
    model.script(reads("f"), edits("f", "un", "still un"), reads("missing"), reads("refused"))
    model.script(writes("new/file", "x"), writes("read-only", "x"))
    buffers.editor.turn("go")
    read, _, missing, refused, _, read_only = model.tool_results()
    assert (read, missing, refused) == ("unsaved\n", "There is no file missing.", "saved\n")
    assert buffers.open["f"] == "still unsaved\n"
    assert buffers.written == ["f", "file"]
    assert "did not write" in read_only
    assert (project / "read-only").read_text() == "saved\n"


@pytest.mark.platforms("linux", reason="Linux's own tools")
def test_a_buffer_that_lags_behind_the_disk_loses_nothing(buffers, model, project):
    for name in ("clean", "dirty"):
        (project / name).write_text("a b\n")
    buffers.open["dirty"] = "a b mine\n"
    model.script(reads("clean"), reads("dirty"), runs("sed -i s/a/A/ clean dirty"), reads("clean"))
    model.script(edits("clean", "b", "B"), edits("dirty", "b", "B"))
    buffers.editor.turn("go")
    assert (project / "clean").read_text() == "A B\n"
    assert ((project / "dirty").read_text(), buffers.open["dirty"]) == ("A b\n", "a b mine\n")
    assert "unsaved changes" in model.tool_results()[-1]


def test_a_sub_agent_knows_too_that_a_buffer_lags_behind_the_disk(buffers, model, project):
    (project / "clean").write_text("a b\n")
    model.script(reads("clean"), runs("sed -i s/a/A/ clean"), delegates("edit"))
    model.script_task("edit", edits("clean", "b", "B"))
    buffers.editor.turn("go")
    assert (project / "clean").read_text() == "A B\n"


def test_what_an_editor_would_garble_goes_to_the_disk(buffers, model, project):
    starts = {"latin1": b"\xe9\n", "bom": b"\xef\xbb\xbf", "crlf": b"x\r\n"}
    for name, start in starts.items():
        (project / name).write_bytes(start + b"a")
        model.script(edits(name, "a", "b"))
    buffers.editor.turn("go")
    assert all((project / name).read_bytes() == start + b"b" for name, start in starts.items())


def test_a_change_by_the_user_survives_a_load(agent, start_editor, model, project):
    for name in ("changed", "same"):
        (project / name).write_text("old")
    model.script(reads("changed"), reads("same"))
    agent.turn("go")
    (project / "changed").write_text("mine")
    later = start_editor("--yolo")
    load(later, agent.session)
    model.script(writes("changed", "new"), writes("same", "new"))
    later.turn("go on")
    assert [(project / name).read_text() for name in ("changed", "same")] == ["mine", "new"]


@pytest.mark.platforms("linux", reason="Linux's own tools")
def test_an_acl_attributes_and_a_long_name_are_kept(use_model, start_editor, model, project):
    setfacl, file = require_program("setfacl"), project / ("n" * 251)
    file.write_text("old")
    file.chmod(0o600)
    subprocess.run([setfacl, "-m", "u:4242:rw", file], check=True)
    os.setxattr(file, "user.origin", b"mine")
    (plain := project / "plain").write_text("old")
    subprocess.run([setfacl, "-dm", "u:4343:rw", project], check=True)

    def metadata():
        return [
            (each.stat().st_mode, {name: os.getxattr(each, name) for name in os.listxattr(each)})
            for each in (file, plain)
        ]

    before = metadata()
    model.script(edits(file.name, "old", "new"), edits("plain", "old", "new"))
    start_editor("--yolo").turn("go")
    assert (file.read_text(), plain.read_text(), metadata()) == ("new", "new", before)


def test_a_huge_utf16_file_is_read_in_part(agent, model, project):
    (project / "wide").write_text("é line\n" * 700_000, encoding="utf-16")
    model.script(reads("wide", limit=1))
    agent.turn("go")
    assert model.tool_results()[0].startswith("é line\n")


def test_a_folder_that_became_a_link_is_neither_read_nor_written(project, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "f").write_text("secret")
    (project / "d").symlink_to(outside)
    (project / "f").symlink_to(outside / "f")
    for decided_on in (project / "d/f", project / "f"):
        with pytest.raises(SaysoError):
            no_follow.read_bytes(decided_on, 100)
    for decided_on in (project / "d/f", project / "d/new/f"):
        with pytest.raises(SaysoError, match="became a link"):
            no_follow.write_bytes(decided_on, b"x")
    no_follow.write_bytes(project / "f", b"x")
    assert [(each.name, each.read_text()) for each in outside.iterdir()] == [("f", "secret")]
