"""The part of `sayso setup` that finds the hosts from which this machine's package managers download."""

import os
import socket
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio.abc import ByteStream
from msgspec.structs import replace

from acp_server.cli.dialogs import agrees
from acp_server.cli.first_run.model_setup import save
from core.config.file import ConfigFile
from core.config.home import Home
from core.config.settings import SandboxSettings
from core.errors import SaysoError
from core.policy.actions import describe_destination
from core.policy.hosts import listed_as
from core.processes.programs import find_program
from core.processes.runner import run_command
from core.processes.spec import CommandSpec
from core.processes.supervisor import Supervisor
from core.sandbox.dialling import Dialler, Link
from core.sandbox.exposure import exposed_credentials
from core.sandbox.loopback import ADDRESSES
from core.sandbox.proxy import ProxyConnection, Target
from core.sandbox.proxy_variables import NO_PROXY, proxy_variables
from core.sandbox.streams import serve
from core.tasks import task_group
from core.text.display import one_line, visible
from core.text.redaction import redact

_SECONDS = 90
_MOST_CONNECTIONS = 64
_ABOUT_HOSTS = """
In `auto`, an install needs no prompt if its hosts are listed. To find them, Sayso can have each of these
download one small package into a scratch folder, with your own settings: {}."""
_ABOUT_SENDING = "A confined command can also send data to a listed host, and /undo cannot take that back."


class _Download(NamedTuple):
    """How a package manager downloads a package that none of its caches can supply, and runs none of it."""

    arguments: str
    files: Mapping[str, str] = {}
    # Variables that name a folder in the scratch folder.
    caches: tuple[str, ...] = ()
    # If its cache lies beside its settings: the variable for both, their usual folder, and the settings.
    home: tuple[str, ...] = ()


_PACKAGE = {"package.json": "{}"}
_CRATE = '[package]\nname = "a"\nversion = "0.1.0"\n[lib]\npath = "a.rs"\n[dependencies]\nitoa = "1"\n'
_POM = (
    "<project><modelVersion>4.0.0</modelVersion><artifactId>a</artifactId><parent><groupId>org.apache"
    "</groupId><artifactId>apache</artifactId><version>1</version></parent></project>"
)
_GRADLE = (
    "buildscript { repositories { gradlePluginPortal() }; dependencies { classpath 'junit:junit:3.8.1' } }\n"
    "repositories { mavenCentral() }; configurations { a }; dependencies { a 'junit:junit:3.8.2' }\n"
    "configurations.a.resolve()"
)
_DOWNLOADS = {
    "pip3": _Download(
        "download --no-deps --no-cache-dir --only-binary :all: --disable-pip-version-check six"
    ),
    "uv": _Download("pip install --no-cache --no-deps --only-binary :all: --target a six"),
    "npm": _Download("pack --ignore-scripts --cache cache ms"),
    "pnpm": _Download("add --ignore-scripts --store-dir store --config.cache-dir=cache ms", _PACKAGE),
    "yarn": _Download("add ms", _PACKAGE, ("YARN_CACHE_FOLDER", "YARN_GLOBAL_FOLDER")),
    "bun": _Download("add --ignore-scripts ms", _PACKAGE, ("BUN_INSTALL_CACHE_DIR",)),
    "cargo": _Download(
        "fetch", {"Cargo.toml": _CRATE}, home=("CARGO_HOME", ".cargo", "config.toml", "credentials.toml")
    ),
    "go": _Download("mod download -modcacherw rsc.io/quote@v1.5.2", caches=("GOMODCACHE", "GOPATH")),
    "gem": _Download("fetch rake", caches=("GEM_SPEC_CACHE",)),
    "mvn": _Download("--batch-mode --quiet -Dmaven.repo.local=store validate", {"pom.xml": _POM}),
    "gradle": _Download(
        "--no-daemon --quiet help",
        {"build.gradle": _GRADLE, "settings.gradle": ""},
        home=("GRADLE_USER_HOME", ".gradle", "gradle.properties", "init.gradle", "init.d"),
    ),
}


def offer_hosts(home: Home) -> None:
    """Offer to find the package managers' hosts, and then to list them."""
    listed = ConfigFile(home.config_file).current().sandbox
    if programs := {name: path for name in _DOWNLOADS if (path := find_program(name))}:
        print(_ABOUT_HOSTS.format(", ".join(programs)))
        if agrees("Find their hosts? This is recommended.", default=not listed.hosts):
            used = [each for name, path in programs.items() for each in anyio.run(_report, home, name, path)]
            _offer_to_list([each for each in dict.fromkeys(used) if not listed_as(each, listed)], listed)
    for warning in exposed_credentials(ConfigFile(home.config_file).current()):
        print(f"Warning: {visible(warning)}")


def _offer_to_list(new: list[str], listed: SandboxSettings) -> None:
    if new and agrees(f"\n{_ABOUT_SENDING}\nList {_in_words(new)}?", default=True):
        values = {
            "sandbox.hosts": [each for each in (*listed.hosts, *new) if not each.isdigit()],
            "sandbox.ports": [int(each) for each in (*listed.ports, *new) if each.isdigit()],
        }
        save({key: value for key, value in values.items() if value})


def _in_words(destinations: list[str]) -> str:
    return ", ".join(map(describe_destination, dict.fromkeys(destinations)))


async def _report(home: Home, name: str, program: str) -> list[str]:
    """Have one package manager download, and print and return the hosts and ports that it reached."""
    print(f"  {name}: ", end="", flush=True)
    reached: list[str] = []
    try:
        with tempfile.TemporaryDirectory(prefix="sayso-") as scratch:
            problem = await _download(home, _spec(program, _DOWNLOADS[name], Path(scratch)), reached)
    except (SaysoError, OSError) as error:
        problem = str(error)
    failure = problem and f" (its download failed: {one_line(visible(redact(problem)), 200)})"
    print(f"{_in_words(reached) or 'no host'}{failure}")
    return reached


async def _download(home: Home, spec: CommandSpec, reached: list[str]) -> str:
    """Run a download through a proxy that notes what it has `reached`. Returns why it failed, if it did."""

    async def dial(target: Target) -> Link:
        private: list[str] = []

        def is_listed(address: str) -> bool:
            private.append(address)
            return True

        host, port, plain_http = target
        link = await Dialler(is_listed, lambda _: False).to_host(host, port, plain_http=plain_http)
        reached.extend([str(port)] if host in ("localhost", *ADDRESSES) else [host, *private])
        return link

    async def answer(client: ByteStream) -> None:
        await ProxyConnection(client, dial).serve()

    listener = socket.create_server((ADDRESSES[0], 0))
    variables = proxy_variables(listener.getsockname()[1], 0, os.environ)
    # A registry on this machine must show up too.
    spec = replace(spec, env={**spec.env, **variables, **dict.fromkeys(NO_PROXY.split(), "")})
    with Supervisor(home) as supervisor:
        async with task_group() as tasks:
            tasks.start_soon(serve, listener, answer, anyio.Semaphore(_MOST_CONNECTIONS))
            finished = await run_command(supervisor, spec, timeout=_SECONDS)
            tasks.cancel_scope.cancel()
    if finished.exit_code is None:
        return f"it took over {_SECONDS} seconds"
    return (finished.output.strip() or "it printed nothing") if finished.exit_code else ""


def _spec(program: str, download: _Download, scratch: Path) -> CommandSpec:
    for name, text in download.files.items():
        (scratch / name).write_text(text)
    env = {variable: str(scratch / variable) for variable in (*download.caches, *download.home[:1])}
    if download.home:
        variable, usual, *settings = download.home
        Path(env[variable]).mkdir()
        for real in (Path(os.environ.get(variable) or Path.home() / usual, name) for name in settings):
            if real.exists():
                Path(env[variable], real.name).symlink_to(real)
    return CommandSpec((program, *download.arguments.split()), str(scratch), env)
