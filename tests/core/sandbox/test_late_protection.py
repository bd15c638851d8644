"""A file becomes read-only to a command that is already running, on each of Linux's backends."""

import anyio
import pytest

from core.config.settings import SandboxSettings
from core.policy.confinement import Confinement
from core.processes.runner import run_command
from core.processes.spec import CommandSpec
from core.processes.supervisor import Supervisor
from core.sandbox import session
from core.sandbox.command import ConfinedCommand
from core.store.state import State
from core.tasks import BackgroundTasks, task_group
from tests.support.programs import require_program

pytestmark = pytest.mark.platforms("linux", reason="bubblewrap")


@pytest.mark.parametrize("backend", range(4))
def test_it_holds_for_that_command_and_no_later_one(home, project, monkeypatch, backend):
    require_program("bwrap")
    monkeypatch.setitem(session._BACKENDS, "linux", [session._BACKENDS["linux"][backend]])
    (file := project / "large").write_text("mine\n")

    async def confined(sandbox, script, **options):
        spec = CommandSpec(("sh", "-c", script), str(project))
        command = ConfinedCommand(script, spec, Confinement(), **options)
        async with sandbox.confining(command, [str(project)], SandboxSettings()):
            await run_command(supervisor, command.spec, timeout=30)
        return command.report

    async def run():
        async with task_group() as tasks:
            sandbox = session.Sandbox(state, supervisor, BackgroundTasks(tasks))
            script = "touch begun; while [ -w large ]; do sleep 0.05; done; true > large; rm -f large"
            report = await confined(
                sandbox, script, unsaveable=lambda: [str(file)] if (project / "begun").exists() else []
            )
            await confined(sandbox, "echo later >> large")
            tasks.cancel_scope.cancel()
        return report

    with State(home) as state, Supervisor(home) as supervisor:
        assert f"was made read-only: {file}" in anyio.run(run)
    assert file.read_text() == "mine\nlater\n"
