from pathlib import Path

import msgspec
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from core.config import loader, schema
from core.config.durations import LONGEST
from core.config.settings import Settings


def load(text, **environ):
    reading = loader.read(text, environ)
    assert reading.problems == []
    return reading.settings


def only_problem(text, **environ):
    [problem] = loader.read(text, environ).problems
    return problem


@pytest.mark.parametrize(
    "text",
    ["", "# nothing\n", "---\n", "{}", "approvals:\nmodel: ~\ntransports:\n", "approvals: {deny: , mode: }"],
)
def test_nothing_written_means_the_defaults(text):
    assert load(text) == Settings(secret_variables=frozenset({"OPENAI_API_KEY"}))


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("timeout: 0300", 300),
        ("timeout: '90'", 90),
        ("timeout: 5 Minutes", 300),
        ("mode: off", "off"),
        ("mode: false", "off"),
        ("mode: Manual", "manual"),
        ("deny: rm -rf *", ("rm -rf *",)),
        ("deny: |\n    a *\n\n    b", ("a *", "b")),
        ("deny: [yes, 0777, ~, 1:30, '']", ("yes", "0777", "~", "1:30")),
        ("denial_breaker_threshold: 010", 10),
        ("smart_policy: no", "no"),
        ("expect: {ls a.txt: allow}", {"ls a.txt": "allow"}),
    ],
)
def test_values_read_as_their_author_meant(line, value):
    assert getattr(load(f"approvals:\n  {line}\n").approvals, line.partition(":")[0]) == value


@pytest.mark.parametrize("key", ["single_query_mode", "cron_mode", "unattended_mode"])
@pytest.mark.parametrize("word", ["off", '"off"', "false", "No"])
def test_off_never_approves_with_nobody_present(key, word):
    reading = loader.read(f"approvals:\n  {key}: {word}", {})
    assert getattr(reading.settings.approvals, key) == "deny"
    assert [problem.fatal for problem in reading.problems] == [False]


@pytest.mark.parametrize(
    ("written", "seconds", "warning"), [("1:30", 90, "read as 90 seconds"), ("9999d", LONGEST, "clamped")]
)
def test_a_doubtful_duration_warns(written, seconds, warning):
    reading = loader.read(f"approvals: {{timeout: {written}}}", {})
    assert reading.settings.approvals.timeout == seconds
    assert [(warning in problem.message, problem.fatal) for problem in reading.problems] == [(True, False)]


@pytest.mark.parametrize(
    ("text", "line", "key", "words"),
    [
        ("\napprovals:\n  mode: auto", 3, "approvals.mode", "`manual`, `smart`, `off`"),
        ("approvals:\n  cron_mode: yes", 2, "approvals.cron_mode", "not one of"),
        ("agent:\n  clarify_timeout: 0", 2, "agent.clarify_timeout", "raise the timeout"),
        ("agent:\n  max_steps: 0", 2, "agent.max_steps", "1 or more"),
        ("agent:\n  max_steps: 1.5", 2, "agent.max_steps", "whole number"),
        ("approvals:\n  deny: [a]\n  deny: [b]", 3, "approvals.deny", "duplicate of the key on line 2"),
        ("approvals: {deny: a}\n'approvals': {}", 2, "approvals", "duplicate"),
        ("approvals:\n  deny:\n    - a\n    - echo: b", 4, "approvals.deny", "quotes"),
        ("approvals:\n  deny: {a: b}", 2, "approvals.deny", "a list"),
        ("approvals:\n  deny:\n    - *curl", 3, "approvals.deny", "quotes"),
        ("approvals:\n  deny:\n    - !sudo x", 3, "approvals.deny", "quotes"),
        ("approvals:\n  deny:\n    - *curl*", 3, "", "quotes"),
        ("approvals:\n  deny: [a\n  mode: off\n\n", 2, "", "not valid YAML"),
        ("approvals:\n\tdeny: a", 2, "", "not tabs"),
        ("model:\n  name:\xa0a\n  base_url: b", 3, "", "no-break space"),
        ("```yaml\nagent:\n```", 1, "", "Markdown fence"),
        ("a: 1\nb: \x00", 2, "", "character '\\x00'"),
        ("model: gpt", 1, "model", "`name:`"),
        ("- a", 1, "", "a section"),
        ("agent: {}\n---\napprovals: {deny: a}", 3, "", "second YAML document"),
        ("language_servers:\n  py: {command: x}", 2, "language_servers.py", "`extensions`"),
        ("transports:\n  a: {enabled: maybe}", 2, "transports.a.enabled", "`true` or `false`"),
        ("model:\n  name: ${NOPE}", 2, "model.name", "NOPE is not set"),
        ("x: &x [*x]", 1, "x", "no anchor"),
        ("x: " + "[" * 100 + "]" * 100, 1, "", "nested"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_error_names_its_line_and_key(text, line, key, words):
    problem = only_problem(text)
    assert (problem.fatal, problem.span.line + 1, problem.key) == (True, line, key)
    assert words in problem.message


def test_aliases_cannot_blow_a_config_up():
    wide = "a0: &a0 x\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 30))
    deep = "a0: &a0 x\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 2000))
    assert "too large" in only_problem(wide).message
    assert "nested" in only_problem(deep).message


@pytest.mark.parametrize("opener", ["[", "{a: ", "- "])
def test_absurd_nesting_is_an_error_not_a_crash(opener):
    assert only_problem(opener * 100_000).fatal


def test_anchors_and_merges_work():
    loaded = load(
        "x-base: &base {name: a, base_url: b}\nmodel: *base\nreviewer: {model: {name: c, <<: *base}}"
    )
    assert (loaded.model.name, loaded.reviewer.model.name, loaded.reviewer.model.base_url) == ("a", "c", "b")


@pytest.mark.parametrize(
    ("text", "near", "loud"),
    [
        ("approvals: {timout: 5}", "approvals.timeout", False),
        ("approvals: {Cron-Mode: deny}", "approvals.cron_mode", False),
        ("approvals: {clarify_timeout: 5}", "agent.clarify_timeout", False),
        ("approvals: {command_allowlist: [a]}", "command_allowlist", False),
        ("aprovals: {deny: [a]}", "approvals", True),
        ("deny: [a]", "approvals.deny", True),
        ("transports:\n  approvals: {deny: [a]}", "approvals", True),
        ("agent: {deny: [a]}", "approvals.deny", True),
        ("approvals.deny: [a]", "approvals.deny", True),
        ("approvals: {dney: [a]}", "approvals.deny", True),
    ],
)
def test_an_unknown_key_warns_and_suggests(text, near, loud):
    problem = only_problem(text)
    assert not problem.fatal
    assert f"Did you mean `{near}`?" in problem.message
    assert ("NOT IN FORCE" in problem.message) == loud


@pytest.mark.parametrize(
    "text", ["transports:\n  editor: {deny: [a]}", "transports:\n  deny: {}", "x-approvals: {mode: off}"]
)
def test_free_keys_are_not_unknown(text):
    assert load(text).approvals == Settings().approvals


@pytest.mark.parametrize("lines", ["- a\n     - b", "a\n    b", "-a\n    -b", "[a\n    b]", "a *, b", "- a,"])
def test_rules_that_yaml_joins_into_one_are_pointed_out(lines):
    assert "read as one item" in only_problem(f"approvals:\n  deny:\n    {lines}\n").message


@pytest.mark.parametrize("rule", ["git push \u2013force*", "rm \u2014rf *"])
def test_a_long_dash_in_a_rule_is_an_error_as_it_would_block_nothing(rule):
    problem = only_problem(f"approvals:\n  deny: [{rule}]\n")
    assert (problem.fatal, "would match nothing" in problem.message) == (True, True)


def test_a_rule_may_hold_a_comma_or_typeset_text():
    rules = ["echo a, b", "echo \u201chi\u201d \u2013 bye"]
    assert load(f"approvals:\n  deny:\n    - '{rules[0]}'\n    - {rules[1]}").approvals.deny == tuple(rules)


def test_a_flood_of_warnings_hides_neither_an_error_nor_a_lost_deny_list():
    flood = "".join(f"k{n}: 1\n" for n in range(200))
    problems = loader.read(flood + "deny: [a]\nagent: {max_steps: x}", {}).problems
    assert len(problems) < 60
    assert [problem.key for problem in problems[-2:]] == ["deny", "agent.max_steps"]


def test_variables_are_filled_in_once():
    loaded = load("approvals:\n  timeout: ${T}\n  deny: ['${A} $A', '$${A}', '${B:-b}']", T="2m", A="${T}")
    assert (loaded.approvals.timeout, loaded.approvals.deny) == (120, ("${T} $A", "${A}", "b"))


def test_an_empty_variable_cannot_widen_a_glob():
    assert "DIR is not set, or is empty" in only_problem("command_allowlist: ['${DIR}*']", DIR="").message


def test_errors_do_not_show_secrets():
    assert "hunter2" not in str(only_problem("approvals:\n  mode: ${S}", S="hunter2"))
    assert "hunter2" not in str(only_problem("model: {api_key_env: sk-hunter2}"))


def test_transports():
    transports = load(
        "transports:\n  desktop:\n  inbox: false\n"
        "  a: {topic: '${NOPE}', after: 0}\n"
        "  b: {after: 2m, enabled: no, pin: 0123, id: -100, tls: true, x: [{y: 1.5}, '7', '${N}'], z: }",
        N="12",
    ).transports
    assert (transports["desktop"].enabled, transports["inbox"].enabled) == (True, False)
    assert "transports.a.topic: The environment variable NOPE" in transports["a"].problem
    assert (transports["b"].after, transports["b"].enabled, transports["b"].problem) == (120, False, "")
    assert transports["b"].options == {
        "after": 120,
        "enabled": False,
        "pin": "0123",
        "id": -100,
        "tls": True,
        "x": [{"y": 1.5}, "7", "12"],
        "z": None,
    }


def test_secret_variables_are_keys_and_tokens_only():
    loaded = load(
        "model: {name: '${NAME}', api_key_env: '${MINE}'}\nreviewer: {model: {provider: anthropic}}\n"
        "transports: {a: {enabled: false, users: ['${BOT}', '$${TEXT}']}}\n"
        "mcp_servers: {m: {command: '${HOME}/m', env: {T: 'Bearer ${MCP}'}}}",
        **dict.fromkeys(["NAME", "HOME", "MCP"], "x"),
    )
    assert loaded.secret_variables == {"MINE", "ANTHROPIC_API_KEY", "BOT", "MCP"}
    assert loaded.transport_variables == {"BOT"}


NAMES = st.sampled_from(sorted({key[-1] for key, _ in schema.walk()}))
SECTIONS = st.sampled_from(sorted(schema.root().fields))
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["off", "5m", "${X}", ""])
DATA = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3)
)
PIECES = [*"[]{}:,-#'\"|>?!\n\t\r\x85\ufeffé", "\n  ", ": ", "- ", "&a ", "*a", "<<", "---", "${X}", "5"]


@settings(max_examples=300)
@given(
    st.dictionaries(SECTIONS, DATA, max_size=3).map(yaml.safe_dump)
    | st.lists(NAMES | st.sampled_from(PIECES)).map("".join)
)
def test_any_text_gives_well_typed_settings_and_located_problems(text):
    reading = loader.read(text, {})
    assert msgspec.convert(msgspec.to_builtins(reading.settings), Settings) == reading.settings
    assert all(0 <= problem.span.start <= len(text) for problem in reading.problems)


def test_a_tilde_works_wherever_a_path_is_taken():
    settings = load(
        "mcp_servers: {a: {command: ~/bin/a, args: [~/code, a~b], env: {DATA: ~/data}}}\n"
        "language_servers: {b: {command: ~/bin/b, extensions: [.py]}}"
    )
    home, server = Path.home(), settings.mcp_servers["a"]
    assert (server.command, server.args, server.env) == (
        f"{home}/bin/a",
        (f"{home}/code", "a~b"),
        {"DATA": f"{home}/data"},
    )
    assert settings.language_servers["b"].command == f"{home}/bin/b"


def test_a_transport_that_is_asked_after_the_deadline_gets_a_warning():
    problem = only_problem("transports: {ntfy: {after: 10m}}")
    assert (problem.key, problem.fatal) == ("transports.ntfy.after", False)
    assert "approval expires after 5 minutes" in problem.message
