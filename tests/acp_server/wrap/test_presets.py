import shlex

import pytest

from acp_server.wrap.launch import launch_for


@pytest.mark.parametrize(
    ("preset", "words", "command"),
    [
        ("claude", "", "claude-agent-acp"),
        ("claude", "--hide-claude-auth", "claude-agent-acp --hide-claude-auth"),
        ("claude", "/opt/bin/claude-agent-acp", "/opt/bin/claude-agent-acp"),
        ("claude", "/not/there/start -v", "/not/there/start -v"),
        ("claude", "./start", "./start"),
        ("claude", r"'C:\npm\claude-agent-acp.cmd'", r"'C:\npm\claude-agent-acp.cmd'"),
        ("opencode", "--port 1", "opencode acp --port 1"),
        ("opencode", "--cwd /bin/sh", "opencode acp --cwd /bin/sh"),
        ("opencode", "word", "opencode acp word"),
        ("opencode", "/usr", "opencode acp /usr"),
        ("opencode", "/etc/passwd", "opencode acp /etc/passwd"),
        ("opencode", "/bin/sh --port 1", "/bin/sh acp --port 1"),
        ("opencode", "/x/opencode acp --port 1", "/x/opencode acp --port 1"),
        ("opencode", "npx -y opencode-ai@1.19 acp --port 1", "npx -y opencode-ai@1.19 acp --port 1"),
        (
            "opencode",
            "node node_modules/opencode-ai/a -v",
            "node node_modules/opencode-ai/a acp -v",
        ),
        ("opencode", "node /x/fork.js", "node /x/fork.js acp"),
        ("hermes", "uvx --from 'hermes-agent[acp]' hermes-acp", "uvx --from 'hermes-agent[acp]' hermes-acp"),
    ],
)
def test_a_preset_takes_its_program_and_more_arguments(preset, words, command):
    launch = launch_for(preset, shlex.split(words))
    assert list(launch.command) == shlex.split(command)
    assert launch.preset.name == preset
    assert launch.missing_preset_warning() is None


@pytest.mark.parametrize(
    ("words", "reported", "preset"),
    [
        ("/opt/bin/claude-agent-acp", "", "claude"),
        ("npx -y @agentclientprotocol/codex-acp@2", "", "codex"),
        ("node /x/node_modules/@google/gemini-cli/dist/index.js --acp", "", "gemini"),
        ("./start.sh", "@agentclientprotocol/claude-agent-acp", "claude"),
        ("./start.sh", "OpenCode", "opencode"),
        ("qwen --acp", "qwen-code", None),
        ("goose acp --provider gemini", "goose", None),
        ("node /home/gemini/agent.js", "", None),
    ],
)
def test_a_known_agent_without_its_preset_gets_a_warning(words, reported, preset):
    warning = launch_for(None, shlex.split(words)).missing_preset_warning(reported)
    assert f"--agent {preset}`" in warning if preset else warning is None
