from concurrent.futures import ThreadPoolExecutor

import pytest

from core.config import editing
from core.config.file import ConfigFile
from core.config.showing import show
from core.errors import SaysoError


@pytest.fixture
def path(home):
    return home.config_file


def set_(path, key, text):
    return editing.set_values(path, {key: editing.typed_value(key, text)})


@pytest.mark.parametrize(
    ("key", "typed", "shown"),
    [
        ("approvals.timeout", "5m", "300"),
        ("approvals.timeout", "0300", "300"),
        ("approvals.timeout", "0.5", "0.5"),
        ("approvals.mode", "off", "off"),
        ("approvals.deny", "*curl*: #x", '["*curl*: #x"]'),
        ("approvals.deny", "[yes, 'b *']", '["yes", "b *"]'),
        ("approvals.deny", "[]", "[]"),
        ("approvals.expect.cat a.txt", "allow", "allow"),
        ("model.name", "null", "null"),
        ("model.name", "1.10", "1.10"),
        ("transports.inbox.enabled", "off", "false"),
        ("transports.a.users", "[1, '2']", '[1, "2"]'),
        ("mcp_servers.m.env", "{A: on}", "A: 'on'"),
    ],
)
def test_what_is_set_is_in_force(path, key, typed, shown):
    assert set_(path, key, typed) == []
    assert show(ConfigFile(path).current(), key) == shown


@pytest.mark.parametrize(
    ("key", "typed", "words"),
    [
        ("approvals.timeout", "off", "raise the timeout"),
        ("approvals.timeout", "", "config unset"),
        ("approvals.timeout", "null", "not a duration"),
        ("approvals.timout", "5", "`approvals.timeout`"),
        ("approvals.deny", '["a", "b"', "not valid YAML"),
        ("approvals", "5", "a section"),
        ("transports..a", "5", "no setting"),
        ("secret_variables", "A", "no setting"),
        ("language_servers.py.command", "x", "needs `extensions`"),
        ("model.name", "\udcff", "UTF-8"),
    ],
)
def test_a_bad_value_changes_nothing(path, key, typed, words):
    path.write_text("# mine\n")
    with pytest.raises(SaysoError, match=words):
        set_(path, key, typed)
    assert path.read_text() == "# mine\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "latin-1"])
@pytest.mark.platforms("linux", "darwin", reason="links, pipes or paths without backslashes")
def test_encoding_line_ends_and_links_stay(path, tmp_path, encoding):
    real = tmp_path / "dotfiles.yaml"
    real.write_bytes("# é\r\nagent:\r\n".encode(encoding))
    path.symlink_to(real)
    set_(path, "agent.max_steps", "5")
    assert real.read_bytes() == "# é\r\nagent:\r\n  max_steps: 5\r\n".encode(encoding)
    assert path.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o600


def test_a_file_whose_lines_end_in_a_lone_cr_can_be_changed(path):
    saved = b"# mine\ragent:\r  max_steps: 7\rapprovals:\r  timeout: 9\r"
    path.write_bytes(saved)
    set_(path, "agent.max_time", "1h")
    assert path.read_bytes() == b"# mine\nagent:\n  max_steps: 7\n  max_time: 1h\napprovals:\n  timeout: 9\n"
    path.write_bytes(saved)
    editing.unset(path, "approvals")
    assert path.read_bytes() == b"# mine\nagent:\n  max_steps: 7\n"


def test_wrong_values_can_be_mended_one_at_a_time(path):
    path.write_text("approvals: {mode: auto, timeout: 0}\naprovals: 1\n")
    with pytest.raises(SaysoError):
        set_(path, "approvals.mode", "auto")
    assert len(set_(path, "approvals.mode", "manual")) == 2
    assert len(editing.unset(path, "approvals.timeout")) == 1
    assert editing.unset(path, "aprovals") == []
    assert path.read_text() == "approvals: {mode: manual}\n"


@pytest.mark.platforms("linux", "darwin", reason="links, pipes or paths without backslashes")
def test_broken_yaml_is_left_alone(path):
    path.write_text("a: 1\nb: [\n")
    with pytest.raises(SaysoError, match=f"{path}, line 2"):
        set_(path, "approvals.mode", "off")
    assert path.read_text() == "a: 1\nb: [\n"


def test_unsetting_the_last_section_reaches_a_running_server(path):
    set_(path, "approvals.deny", "a")
    config = ConfigFile(path)
    config.current()
    assert editing.unset(path, "approvals") == [f"{path} no longer denies `a`."]
    assert config.current().approvals.deny == ()


def test_writers_do_not_lose_each_others_changes(path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: set_(path, f"transports.t{n}.after", "1"), range(16)))
    assert len(ConfigFile(path).current().transports) == 16


def test_a_failed_write_leaves_the_old_file_and_no_draft(path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    path.write_text("# mine\n")
    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(SaysoError, match="No space left"):
        set_(path, "approvals.mode", "off")
    assert path.read_text() == "# mine\n"
    assert [file for file in path.parent.iterdir() if file.suffix != ".lock"] == [path]


def test_a_section_hides_its_secrets(path, monkeypatch):
    monkeypatch.setenv("TOKEN", "a-long-secret")
    set_(path, "transports.a.header", "Bearer ${TOKEN}")
    settings = ConfigFile(path).current()
    assert "header: Bearer ${TOKEN}" in show(settings)
    assert show(settings, "transports.a.header") == "Bearer a-long-secret"


def test_a_comma_in_a_list_needs_brackets_that_say_what_it_means(path):
    with pytest.raises(SaysoError, match="one item or several"):
        set_(path, "approvals.deny", "git push *, rm *")
    assert set_(path, "approvals.deny", '["echo a, b"]') == []
    assert ConfigFile(path).current().approvals.deny == ("echo a, b",)
