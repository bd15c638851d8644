import subprocess

import pytest

from core.agent.files.finder import find
from core.errors import SaysoError
from tests.support.agent import searches
from tests.support.programs import require_program


def lay_out(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def found(project, pattern="", glob="", path=".", ignore_case=False, hidden=()):
    return list(find(str(project / path), str(project), pattern, glob, ignore_case, hidden))


@pytest.mark.platforms("linux", "darwin", reason="links")
def test_a_broken_link_does_not_end_a_search(project):
    lay_out(project, {"a": "word", "z": "word"})
    for name, target in {"loop": "loop", "through-a-file": "a/b", "dangling": "gone"}.items():
        (project / name).symlink_to(target)
    assert found(project, "word") == ["a:1: word", "z:1: word"]


@pytest.mark.parametrize("path", [".", "src"])
@pytest.mark.parametrize("glob", ["src/*.py", "./src/*.{py,c}", "PROJECT/src/*.py"])
def test_a_glob_may_start_at_the_project_or_be_absolute(project, path, glob):
    lay_out(project, dict.fromkeys(["a.py", "src/b.py", "src/c.txt", "src/deep/d.py"], ""))
    assert found(project, glob=glob.replace("PROJECT", project.as_posix()), path=path) == ["src/b.py"]


@pytest.mark.parametrize("path", [".", "src"])
def test_it_lists_what_git_would(project, path):
    git = require_program("git")
    subprocess.run([git, "init", "-q"], cwd=project, check=True)
    names = "a.log keep.log top build/x src/top src/build/y src/b.log src/c.tmp src/d/e.py src/local é [x]"
    lay_out(project, dict.fromkeys(names.split(), ""))
    rules = {".gitignore": "*.log\n!keep.log\n/top\nbuild/\n!\n", "src/.gitignore": "!b.log\n*.tmp\n"}
    lay_out(project, rules | {".git/info/exclude": "local\n"})
    listed = subprocess.check_output(
        [git, "ls-files", "-zo", "--exclude-standard", path], cwd=project, text=True
    )
    assert sorted(found(project, path=path)) == sorted(listed.split("\0")[:-1])
    assert found(project, path="build") == ["build/x"]


def test_names_contents_and_globs(project):
    lay_out(project, {"a.py": "x\ndef main():\n", "src/main.c": "int MAIN;\n", "b.txt": "main\0"})
    assert found(project, "main") == ["a.py:2: def main():", "src/main.c"]
    assert found(project, "main(") == ["a.py:2: def main():"]
    assert found(project, "main;$", ignore_case=True) == ["src/main.c:1: int MAIN;"]
    assert found(project, glob="*.{c,py}") == ["a.py", "src/main.c"]
    assert found(project, "x", path="a.py") == ["a.py:1: x"]


def test_secrets_are_never_shown_nor_reached_through_links(project, tmp_path):
    lay_out(project, dict.fromkeys([".env", "k.pem", ".ssh/config", "own/config.yaml", "plain"], "needle"))
    lay_out(tmp_path, {"outside/file": "needle"})
    links = {
        "to-env": ".env",
        "to-ssh": ".ssh",
        "out": "../outside",
        "out-file": "../outside/file",
        "ok": "plain",
    }
    for name, target in links.items():
        (project / name).symlink_to(target)
    assert found(project, "needle", hidden=[str(project / "own")]) == ["ok:1: needle", "plain:1: needle"]


def test_the_tool_is_capped_and_survives_a_pattern_that_never_ends(agent, use_model, model, project):
    lay_out(project, {"many": "hit\n" * 500, "slow": "a" * 60 + "!", ".env": "x", "core/__init__.py": "1/0"})
    model.script(
        searches(pattern="hit"), searches(path=".env"), searches(path="nowhere"), searches(pattern="zz")
    )
    agent.turn("go")
    many, secret, missing, nothing = model.tool_results()
    assert many.splitlines()[199:] == [
        "many:200: hit",
        "[Stopped at 200 results. Narrow the pattern, the glob or the path.]",
    ]
    assert "holds secrets" in secret
    assert "There is no" in missing
    assert "Nothing was found" in nothing
    use_model(terminal={"timeout": 0.5})
    model.script(searches(pattern="(a+)+$"))
    agent.turn("go")
    assert "took too long" in model.tool_results()[-1]


def test_a_pattern_or_glob_that_cannot_be_compiled_gives_no_traceback(project):
    lay_out(project, {"f": "a{99999999999999999999}"})
    assert found(project, "a{99999999999999999999}") == ["f:1: a{99999999999999999999}"]
    with pytest.raises(SaysoError, match="glob is not valid"):
        found(project, glob="[z-a]")


@pytest.mark.parametrize("pattern", ["caf.$", "(?<=ca)f", "CAF"])
def test_ripgrep_changes_no_result(project, pattern):
    lay_out(project, {f"filler/{number}": "tea\n" for number in range(2100)})
    for encoding in ("utf-8", "latin-1", "utf-16"):
        (project / encoding).write_bytes("tea\r\ncafé\r\n".encode(encoding))
    query = str(project), str(project), pattern, "", True, ()
    assert len(plain := list(find(*query))) == 3
    assert list(find(*query, require_program("rg"))) == plain
