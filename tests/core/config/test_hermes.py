import pytest

from core.config import hermes, loader
from core.config.errors import ConfigError


@pytest.fixture
def bring(tmp_path):
    def run(theirs, ours=""):
        (tmp_path / "config.yaml").write_text(theirs)
        imported = hermes.Import(tmp_path, ours, {})
        reading = loader.read(imported.text, {})
        assert reading.problems == []
        assert hermes.Import(tmp_path, imported.text, {}).text == imported.text
        return reading.settings, "\n".join(imported.notes)

    return run


def test_settings_come_over_and_lists_are_merged(bring, tmp_path):
    settings, notes = bring(
        "approvals: {mode: manual, timeout: 60, cron_mode: approve, deny: [b, 'rm ${X}'], other: 1}\n"
        "agent: {clarify_timeout: 900}\ndisplay: {}\nsecurity: {approval: {transport: ntfy}}\n",
        ours="approvals:\n  deny: a\n",
    )
    approvals = settings.approvals
    assert (approvals.mode, approvals.timeout, approvals.cron_mode) == ("manual", 60, "approve")
    assert (approvals.deny, settings.agent.clarify_timeout) == (("a", "b", "rm ${X}"), 900)
    assert settings.transports["hermes"].options == {"plugin": "ntfy", "home": str(tmp_path)}
    assert notes == "Not imported: approvals.other, display."


def test_what_would_loosen_or_hang_is_changed_and_listed(bring):
    settings, notes = bring("approvals: {mode: auto, timeout: 0, cron_mode: 'off'}\nclarify: {timeout: -1}")
    approvals = settings.approvals
    assert (approvals.mode, approvals.timeout, approvals.cron_mode) == ("manual", 300, "deny")
    keys = ["approvals.mode", "approvals.cron_mode", "approvals.timeout", "agent.clarify_timeout"]
    assert [note.partition(":")[0] for note in notes.splitlines()] == keys


def test_grants_of_a_class_are_left_out(bring):
    classes = ["recursive delete", "SQL DROP", "find -delete", "sudo", r"git\s+push", "tirith:x", "a (b c)"]
    commands = ["podman *", "git status", "make", "docker restart web", "find . -name x"]
    settings, notes = bring("command_allowlist:\n" + "".join(f"- {entry}\n" for entry in classes + commands))
    assert list(settings.command_allowlist) == commands
    assert all(f"`{entry}`" in notes for entry in classes)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("{provider: custom, default: m, base_url: u}", ("openai", "m", "u", "")),
        ("{default: m, base_url: u, api_key: '${K}'}", ("openai", "m", "u", "K")),
        ("{default: m, base_url: u, api_key: sk-secret}", ("openai", "m", "u", "SAYSO_MODEL_API_KEY")),
        ("{default: m, base_url: u, api_mode: anthropic_messages}", ("anthropic", "m", "u", "")),
        ("{provider: xai, default: m}", ("openai", "m", "https://api.x.ai/v1", "XAI_API_KEY")),
        (
            "{provider: anthropic, default: anthropic/m, base_url: 'https://openrouter.ai/api/v1'}",
            ("anthropic", "m", "", "ANTHROPIC_API_KEY"),
        ),
        ("{provider: bedrock, default: m, base_url: u}", ("openai", "old", "old", "OLD")),
        ("{default: m, base_url: u, api_mode: bedrock_converse}", ("openai", "old", "old", "OLD")),
    ],
)
def test_a_compatible_model_replaces_the_old_one_whole(bring, theirs, ours):
    settings, notes = bring(f"model: {theirs}", "model: {name: old, base_url: old, api_key_env: OLD}")
    model = settings.model
    assert (model.provider, model.name, model.base_url, model.api_key_env) == ours
    assert ("left out" in notes) == (model.name == "old")
    assert "sk-secret" not in notes


@pytest.mark.parametrize(("text", "words"), [("a: 1\nb: [", "line 2"), ("- a", "does not hold settings")])
def test_a_broken_hermes_config_is_named(bring, text, words):
    with pytest.raises(ConfigError, match=words):
        bring(text)


@pytest.mark.parametrize(
    ("theirs", "provider", "api"),
    [
        ("model: {provider: 'custom:lab', default: m, base_url: 'http://lab/v1'}", "openai", "auto"),
        (
            "model: {provider: lab, default: m, api_mode: codex_responses}\nproviders: {lab: {api: 'http://lab/v1'}}",
            "openai",
            "responses",
        ),
        (
            "model: {provider: 'custom:my-lab', default: m}\n"
            "custom_providers: [{name: My Lab, base_url: 'http://lab/v1', api_mode: anthropic_messages}]",
            "anthropic",
            "auto",
        ),
    ],
)
def test_a_provider_of_the_users_own_goes_by_its_address_and_api(bring, theirs, provider, api):
    model = bring(theirs)[0].model
    assert (model.name, model.base_url, model.provider, model.api) == ("m", "http://lab/v1", provider, api)
