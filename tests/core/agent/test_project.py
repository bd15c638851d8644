"""The instructions, skills and deny rules that a project has for other agents."""

import json
import random
import re
from pathlib import Path

import pytest
import yaml

from core.agent.project.imports import InstructionFiles
from core.agent.project.skills import parse_skill
from core.agent.project.sources import Source
from core.errors import SaysoError
from tests.support.agent import MANUAL
from tests.support.editor import title_of
from tests.support.model import runs


def put(folder, files):
    for name, content in files.items():
        (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            file.symlink_to(content)
        else:
            file.write_bytes(content.encode() if isinstance(content, str) else content)


def skill(name, description="Does it.", more="", body="The body."):
    return f"---\nname: {name}\ndescription: {description}\n{more}---\n{body}\n"


def system(model):
    return model.requests[0]["messages"][0]["content"]


def collect(project, files):
    put(project, files)
    problems = []
    found = InstructionFiles(lambda file, reason: problems.append(f"{file.name}: {reason}"))
    found.add(project / "CLAUDE.md", Source(project, [project / "state"]))
    return [file.name for file in found.texts][1:], problems


def commands(editor):
    return {c["name"]: c for c in editor.updates("available_commands_update")[-1]["availableCommands"]}


def test_the_model_gets_the_users_and_the_projects_instructions_with_their_imports(agent, model, project):
    put(
        Path.home(),
        {
            ".dotfiles/claude.md": "User rule. @more.md @~/.claude.json",
            ".dotfiles/more.md": "User import.",
            ".claude/CLAUDE.md": Path.home() / ".dotfiles/claude.md",
            ".claude.json": "hunter2",
        },
    )
    put(
        project,
        {
            "AGENTS.md": "Shared rule.",
            ".claude/CLAUDE.md": "\ufeff@docs/rules.md\r\nHidden rule.\r\n@../AGENTS.md\r\n",
            "docs/rules.md": "Imported rule. See @../.claude/CLAUDE.md.".encode("utf-16"),
        },
    )
    said = agent.turn("one") + agent.turn("two")
    rules = ["User rule", "User import", "Shared rule", "Hidden rule", "Imported rule"]
    assert re.findall("|".join(rules), system(model)) == rules
    assert not re.search("hunter2|\r|\ufeff", system(model))
    assert (said.count("Warning"), said.count("back to itself"), said.count("may hold secrets")) == (2, 1, 1)


@pytest.mark.parametrize(
    ("text", "imported"),
    [
        ("See @a.md, and (@b.md).", ["a.md", "b.md"]),
        ("- **@a.md#setup**\n@./my\\ notes", ["a.md", "my notes"]),
        ("`@a.md` and `` x @a.md ``, me@a.md, <!-- @a.md\n--> @types/node @someone @docs/", []),
        ("```sh\n@a.md\n```\n@b.md\n~~~\n@a.md", ["b.md"]),
        ("@" + "x" * 5000 + " @~nobody-at-all/x", []),
    ],
)
def test_what_counts_as_an_import(project, text, imported):
    files = {"CLAUDE.md": text, "a.md": "A", "b.md": "B", "my notes": "C", "docs/d.md": "D"}
    assert collect(project, files) == (imported, [])


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        ("../outside.md", "outside the repository"),
        ("~/notes.md", "outside the repository"),
        ("out.md", "outside the repository"),
        (".env", "secrets"),
        ("env.md", "secrets"),
        (".git/config", "secrets"),
        ("state/config.yaml", "secrets"),
        ("logo.png", "not text"),
        ("gone.md", "no such file"),
        ("loop.md", "cannot be read"),
    ],
)
def test_an_import_that_is_not_read_says_why_and_the_rest_is_read(project, written, reason):
    files = dict.fromkeys(
        ("../outside.md", "../home/notes.md", ".env", ".git/config", "state/config.yaml"), "x"
    )
    files |= {"out.md": Path("../outside.md"), "env.md": Path(".env"), "loop.md": Path("loop.md")}
    files |= {"logo.png": b"\x89PNG\0\0", "good.md": "Good.", "CLAUDE.md": f"@{written} @good.md"}
    imported, [problem] = collect(project, files)
    assert imported == ["good.md"]
    assert reason in problem


def test_imports_are_limited_in_depth_and_size(project):
    chain = {f"{n}.md": f"@{n + 1}.md" for n in range(1, 9)} | {"CLAUDE.md": "@1.md"}
    assert collect(project, chain) == ([f"{n}.md" for n in range(1, 6)], ["6.md: Imports go at most 5 deep."])
    large = {f"{n}.md": str(n) * 30_000 for n in range(5)} | {"CLAUDE.md": "@0.md @1.md @2.md @3.md @4.md"}
    imported, [problem] = collect(project, large)
    assert (len(imported), problem[:25]) == (4, "4.md: Imports are limited")


def test_skills_are_listed_and_can_be_called_but_take_no_command_and_allow_nothing(
    use_model, start_editor, model, project
):
    ship = skill("ship-v2", "Ships.", "allowed-tools: Bash(touch:*)\n", "Ship $ARGUMENTS. !`touch early`")
    put(Path.home(), {".agents/skills/mine/SKILL.md": skill("mine"), "out/SKILL.md": skill("outside")})
    put(Path.home(), {".claude/skills/ship-v2/SKILL.md": skill("ship-v2", "Shadowed.")})
    put(
        project,
        {
            ".agents/skills/ship-v2/SKILL.md": "\ufeff" + ship.replace("\n", "\r\n"),
            ".claude/skills/ship-v2": Path("../../.agents/skills/ship-v2"),
            ".claude/skills/undo/SKILL.md": skill("undo").replace("\n", "\r"),
            ".claude/skills/manual/SKILL.md": skill("manual", more="disable-model-invocation: true\n"),
            ".claude/skills/broken/SKILL.md": skill("broken", "[unclosed"),
            ".claude/skills/linked": Path.home() / "out",
        },
    )
    editor = start_editor()
    model.script(runs("touch shipped"))
    turn = editor.prompt("/ship-v2 to staging")
    asked = editor.asked()
    assert title_of(asked).startswith("touch shipped")
    editor.pick(asked, "deny")
    editor.finish(turn)
    assert re.findall(r"(?m)^- (\S+) \(.*SKILL.md\): (.*)", system(model)) == [
        ("ship-v2", "Ships."),
        ("undo", "Does it."),
        ("mine", "Does it."),
    ]
    assert "The body." not in system(model)
    assert "Ship to staging." in model.requests[0]["messages"][1]["content"]
    assert not list(project.glob("[es]*"))
    assert commands(editor).keys() >= {"ship-v2", "manual", "mine"}
    editor.turn("/undo")
    assert len(model.requests) == 2
    warnings = ("not valid YAML", "outside the repository", "Sayso's own command", "Warning")
    assert [editor.said().count(each) for each in warnings] == [1, 1, 1, 3]
    put(project, {".agents/skills/new/SKILL.md": skill("new")})
    editor.turn("/new")
    assert "new" in commands(editor)
    assert "The body." in model.requests[-1]["messages"][-2]["content"]


@pytest.mark.parametrize(
    ("front", "name", "description"),
    [
        ("description: Use when: asked # or not\n  at all", "folder", "Use when: asked # or not at all"),
        ("name: 2024\ndescription: >\n  Two\n  lines\nargument-hint: [a] [b]", "2024", "Two lines"),
        ("name: Two Words\ndescription: 'It''s'\nmetadata: {v: 1}", "folder", "It's"),
        ("description: #1\nallowed-tools: Bash(git add: *)\npaths: **/*.ts\nauthor: @ada", "folder", "#1"),
        ("name: b # c\ndescription: # d\n  A\nuser-invocable: true # e\ntools: # f\n- g", "b", "A"),
    ],
)
def test_front_matter_as_people_write_it(front, name, description):
    parsed = parse_skill(Path("folder/SKILL.md"), f"---\n{front}\n---\nA\n---\nB")
    assert (parsed.name, parsed.description, parsed.body) == (name, description, "A\n---\nB")


def test_an_empty_agents_md_hides_nothing_and_a_skills_file_may_be_in_lower_case(agent, model, project):
    put(project, {"AGENTS.md": "", "CLAUDE.md": "The rule.", ".claude/skills/a/skill.md": skill("ship")})
    agent.turn("go")
    assert re.findall("The rule|- ship", system(model)) == ["The rule", "- ship"]


def test_a_skill_can_be_called_from_a_folder_whose_name_is_not_unicode():
    assert "caf\ufffd" in parse_skill(Path("caf\udce9/SKILL.md"), skill("cafe")).invocation("")


def test_any_front_matter_gives_a_skill_or_a_message():
    pieces = [
        "name:",
        "description:",
        " a",
        "\n",
        " [",
        "]",
        " &x",
        " *x",
        " !!int",
        '"',
        "\t",
        "\x01",
        ' "\\UFFFFFFFF"',
        ' "\\U00110000"',
        "- ",
        "?",
    ]
    chance, outcomes = random.Random(1), set()
    for _ in range(500):
        front = "".join(chance.choices(pieces, k=chance.randrange(7)))
        try:
            outcomes.add(bool(parse_skill(Path("a/SKILL.md"), f"---\n{front}\n---").description))
        except SaysoError as error:
            outcomes.add("front matter" in str(error) and "error")
    assert outcomes == {True, "error"}


def test_other_agents_deny_rules_are_pointed_out_once_with_a_line_that_works(
    use_model, start_editor, project
):
    rules = {"permissions": {"deny": ["Bash(make ship:*)", "Read(.env)", "Bash(rm *)"], "allow": ["Bash"]}}
    codex = (
        'prefix_rule(pattern=["git", ["push", "pull"]], decision="forbidden")\nprefix_rule(pattern=["ls"])'
    )
    put(project, {".claude/settings.json": "\ufeff" + json.dumps(rules), ".codex/rules/a.rules": codex})
    use_model(approvals=MANUAL | {"deny": ["rm *"]})
    editor = start_editor()
    said = editor.turn("one")
    line = yaml.safe_load(re.search("deny: .*", said)[0])
    assert line == {"deny": ["rm *", "Bash(make ship:*)", "git push *", "git pull *"]}
    assert "none for `Read(.env)`" in said
    editor.session = editor.new_session()
    assert "deny" not in editor.turn("two")
    use_model(approvals=MANUAL | line)
    said = editor.turn("/run make ship")
    assert "approvals.deny" in said
    assert "deny: [" not in said
