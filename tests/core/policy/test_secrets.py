"""What counts as a secret: by its name, by its place in the home folder, and by what it holds."""

import os
from pathlib import Path

import pytest

from core.config.settings import Settings
from core.gate.policy_context import policy_context
from core.policy.actions import Command
from core.policy.credentials import is_secret_variable, without_credentials
from core.policy.decide import decide
from core.policy.toolchains import home_links, local_secrets
from core.store.state import State
from tests.support.policy import judge

CERTIFICATE = "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n"
KEY = CERTIFICATE.replace("CERTIFICATE", "EC PRIVATE KEY")


def put(name, text="", mode=0o644):
    (file := Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    file.chmod(mode)
    return file


def readable(*names, workspace="project"):
    secrets = local_secrets([str(Path.home() / workspace)])
    return [name for name in names if not secrets.is_secret(str(Path.home() / name))]


def test_hidden_entries_of_the_home_folder_are_private_unless_known():
    private = (
        ".claude.json .gemini/oauth_creds.json .local/share/opencode/auth.json "
        ".config/github-copilot/apps.json .local/share/fish/fish_history .bashrc .zshenv .codex "
        ".codex/sessions/a.jsonl .claude/projects/a/b.jsonl .nobody-listed/login .cache/nobody-listed/login "
        ".cache/huggingface/token .cargo/credentials.toml .local/share/uv/credentials/x .nvmx/a "
        "Library/Messages/chat.db AppData/Roaming/Tool/login .nvm/.env"
    )
    known = (
        "notes project/.github/ci.yml .nvm/versions/node/v22/bin/node .cargo/registry/src/a.rs "
        ".local/lib/a.js .codex/plugins/a/SKILL.md .claude/CLAUDE.md .claude/projects/a/memory/b.md "
        ".local/share/uv/python/a/bin/python .gitconfig Libraryx/a"
    )
    assert readable(*private.split(), *known.split()) == known.split()


def test_a_workspace_in_a_hidden_folder_is_not_private_but_the_home_as_workspace_opens_nothing():
    names = ".config/nvim/init.lua", ".config/nvim/.env", ".config/other/login"
    assert readable(*names, workspace=".config/nvim") == [".config/nvim/init.lua"]
    assert readable(*names, workspace=".") == []


@pytest.mark.platforms("linux", "darwin", reason="links")
def test_what_a_private_entry_links_to_is_judged_as_that_entry():
    put("dotfiles/npmrc", "//npm.test/:_authToken=abc")
    put("dotfiles/gitconfig", "[user]\nname = A")
    for name in ("zshrc", "config", "npmrc", "gitconfig", "nvim"):
        (Path.home() / f".{name}").symlink_to(f"dotfiles/{name}")
    put("dotfiles/config/ruff/ruff.toml")
    (Path.home() / ".config/fish").symlink_to(Path.home() / "dotfiles/fish")
    (Path.home() / ".everything").symlink_to(Path.home())
    private = [f"dotfiles/{name}" for name in ("zshrc", "npmrc", "config/tool/login", "fish/config.fish")]
    plain = [f"dotfiles/{name}" for name in ("zshrc.md", "gitconfig", "config/ruff/ruff.toml", "nvim/a.lua")]
    assert readable(*private, *plain, workspace="dotfiles/nvim") == plain


@pytest.mark.platforms("linux", "darwin", reason="links")
@pytest.mark.parametrize(("command", "mode"), [("diff a /dev/null", "default"), ("make 2>/dev/null", "auto")])
def test_a_history_that_is_linked_to_the_null_device_does_not_make_that_a_secret(command, mode):
    (Path.home() / ".bash_history").symlink_to("/dev/null")
    assert judge(command, mode=mode, user_home=str(Path.home()), home_links=home_links).verdict == "allow"


def test_a_copy_of_a_secret_is_one():
    copies = (
        "#.env#|.env copy|.envrc.local|prod.env.bak|secrets.yaml~|.secrets.yaml.swp|server.key.orig.old"
        "|id_rsa.old|credentials (1).json|credentials - Copy.json|terraform.tfstate.backup"
        "|terraform.tfstate.1700000000.backup|prod.tfvars.json"
    )
    others = [
        "notes.bak",
        "id_rsa.pub.old",
        ".envrc.example",
        "my copy.json",
        "~",
        "a.key copy/b",
        "~" * 3000,
    ]
    names = [f"project/{name}" for name in (*copies.split("|"), *others)]
    assert readable(*names) == [f"project/{name}" for name in others]


def test_the_path_opens_programs_and_their_libraries_but_no_login_beside_them(monkeypatch):
    programs = ".fly/bin/fly", ".flat/tool", ".vm/v/1/bin/node", ".local/share/linked/app/bin/linked"
    for name in programs:
        put(name, mode=0o755)
    libraries = ".fly/lib/a.so", ".vm/v/1/etc/x", ".local/share/linked/app/main.js"
    logins = (
        ".fly/config.yml",
        ".flat/login",
        ".vm/login",
        ".local/share/linked/login",
        ".local/share/x/login",
    )
    for name in (*libraries, *logins):
        put(name)
    (home := Path.home()).joinpath(".local/bin").mkdir()
    (home / ".local/bin/linked").symlink_to(home / programs[-1])
    (home / ".local/bin/login").symlink_to(home / logins[-1])
    folders = ".fly/bin", ".flat", ".vm/v/1/bin", ".local/bin"
    monkeypatch.setenv("PATH", os.pathsep.join(str(home / folder) for folder in folders))
    assert readable(*programs, *libraries, *logins) == [*programs, *libraries]


@pytest.mark.parametrize("variable", ["PATH", "JAVA_HOME", "CARGO_HOME", "XDG_DATA_HOME", "SSL_CERT_DIR"])
def test_no_variable_opens_a_login_a_config_root_or_the_home(monkeypatch, variable):
    logins = (
        ".config/tool/login",
        ".local/share/tool/login",
        ".gemini/oauth_creds.json",
        ".tool/login",
        ".ssh/a",
    )
    for name in logins:
        put(name, "hunter2")
    folders = "", ".config", ".config/tool", ".local", ".local/share", ".gemini", ".tool", ".ssh", logins[3]
    monkeypatch.setenv(variable, os.pathsep.join(str(Path.home() / folder) for folder in folders))
    assert readable(*logins) == []


def test_a_link_in_the_workspace_that_is_on_the_path_opens_nothing(monkeypatch):
    login = put(".tool/profiles/default/login")
    (link := put("project/a").with_name("tools")).symlink_to(login.parent)
    monkeypatch.setenv("PATH", str(link))
    assert readable(".tool/profiles/default/login") == []


def test_certificates_and_settings_are_secret_only_with_a_credential_in_them(monkeypatch):
    files = {
        "ca.pem": CERTIFICATE,
        ".certs/ca.crt": CERTIFICATE,
        ".gitconfig": "[user]\n\tname = A\n",
        "project/.npmrc": "fund=false\n",
        "other/.npmrc": "_auth=hunter2\n",
        "both.pem": CERTIFICATE + KEY,
        "odd.pem": "hunter2",
        ".config/pip/pip.conf": "[global]\nindex-url = https://me:hunter2@pip.test/simple\n",
    }
    for name, text in files.items():
        put(name, text)
    monkeypatch.setenv("CURL_CA_BUNDLE", str(Path.home() / ".certs/ca.crt"))
    assert readable(*files) == ["ca.pem", ".certs/ca.crt", ".gitconfig", "project/.npmrc"]


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("_auth=hunter2\r\nalways-auth=true\r\n; //r.test/:_password=hunter2\r\n", "always-auth=true\r\n"),
        ('key="hunter2"\nignore-scripts=true\n_authToken = hunter2', "ignore-scripts=true\n"),
        ("@a:registry=https://me:a@b/hunter2@r.test:8/x/\n", "@a:registry=https://r.test:8/x/\n"),
        (
            "npmAuthToken: >-\n  hunter2\nnpmAuthIdent: hunter2\nenableScripts: false\n",
            "enableScripts: false\n",
        ),
        (
            '[url "https://hunter2@g.test/"]\n\tinsteadOf = a:\n',
            '[url "https://g.test/"]\n\tinsteadOf = a:\n',
        ),
        ("[http]\n\textraHeader = Authorization: Basic hunter2\n\tx = 1\n", "[http]\n\tx = 1\n"),
        ("nexusPwd=hunter2\nossrhPw=hunter2\nsmtppass = hunter2\nbypass=a\n", "bypass=a\n"),
        (f"- https://conda.test/t/ab-{'0123-4567' * 4}/team\n", "- https://conda.test/team\n"),
        ("<id>a</id><password>\nhunter2\n</password>", "<id>a</id><password></password>"),
        (
            '<add key="a" value="b"/>\n<add key="ClearTextPassword" value="hunter2"/>',
            '<add key="a" value="b"/>\n',
        ),
        ('BUNDLE_GEMS__TEST: "me:hunter2"\nBUNDLE_FROZEN: "true"\n', 'BUNDLE_FROZEN: "true"\n'),
        ('[registries.a]\ntoken = """\nhunter2\n"""\nindex = "b"\n', '[registries.a]\nindex = "b"\n'),
        (
            '[install.scopes]\na = { token = "hunter2", url = "b" }\n',
            '[install.scopes]\na = { token = "", url = "b" }\n',
        ),
    ],
)
def test_a_settings_file_loses_only_its_credentials(text, left):
    assert without_credentials(text) == left


def test_settings_that_only_sound_like_credentials_stay():
    text = (
        '[credential "https://g.test"]\n\thelper = store\n[url "ssh://git@g.test/"]\n\tinsteadOf = g:\n'
        "registry=http://localhost:4873/@scope/\ninit-author-name=A\n//auth.r.test:8443/:email=a@r.test\n"
        'credential-provider = "cargo:token"\n[user]\n\temail = a@g.test\n'
    )
    assert without_credentials(text) == text


@pytest.mark.parametrize(
    "value",
    [
        "postgres://app:a$b@db/x",
        "redis://:p/w(1)@cache:6379",
        "app:pw@tcp(db:3306)/x",
        "jdbc:oracle:thin:app/pw@db:1521",
        "AccountName=a;AccountKey=abc==;EndpointSuffix=b",
        "Server=db;Uid=a;Pwd=b",
        "host=db password='a b'",
        "https://blob.test/a?sv=1&sig=abc",
        "https://abc@sentry.test/1",
        '{"private_key": "abc"}',
        "0f3a9c27d41e8b65f0a2c7d9e1b4a836",
    ],
)
def test_a_variable_is_secret_by_its_value(value):
    assert is_secret_variable("SERVICE", value)


def test_a_variable_is_secret_by_a_shortened_name():
    names = ["SSHPASS", "DBPASS", "DB_PW", "GH_CREDS", "JWT", "PRIVATEKEY", "MNEMONIC"]
    others = ["BYPASS", "COMPASS_DIR", "PWSH_HOME", "CREDITS", "HOTKEY"]
    assert [name for name in (*names, *others) if is_secret_variable(name, "hunter2")] == names


@pytest.mark.parametrize("command", ["echo $NAME", "printenv HOME NAME", "cat <<E\n${NAME:-none}\nE"])
@pytest.mark.parametrize("name", ["db_url", "REDIS_PATH"])
def test_a_harmless_name_does_not_show_a_login(home, project, monkeypatch, command, name):
    def verdict(value):
        monkeypatch.setenv(name, value)
        with State(home) as state:
            context = policy_context(state, Settings(), str(project))
            return decide(Command(command.replace("NAME", name)), context).verdict

    assert (verdict("redis://cache"), verdict("redis://me:hunter2@cache")) == ("allow", "ask-approval")


def test_ordinary_variables_are_not():
    ordinary = {
        "PATH": "/opt/node@22/bin:/nix/store/0c9a8b7d6e5f4a3b2c1d0e9f8a7b6c5d-go/bin:/a/keys:/b/auth:/bin",
        "PWD": "/srv/auth",
        "OLDPWD": "/srv",
        "DATABASE_URL": "postgres://localhost:5432/x",
        "GIT_AUTHOR_EMAIL": "a@g.test",
        "NODE_OPTIONS": "--max-old-space-size=4096",
        "LANG": "en_GB.UTF-8",
    }
    assert [name for name, value in ordinary.items() if is_secret_variable(name, value)] == []


def test_a_key_at_the_end_of_a_large_bundle_of_certificates_is_a_secret(project):
    (project / "all.pem").write_text(CERTIFICATE * 20_000 + KEY)
    on_disk = {"cwd": str(project), "resolve": os.path.realpath, "list_folder": os.listdir}
    assert judge("cat all.pem", **on_disk).rule == "secret"
