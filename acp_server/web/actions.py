"""What the page may do besides answer prompts, once `notifications.replies` is on for it."""

import anyio

from acp_server.detached.starting import start_remote_job
from acp_server.web.review import find_header
from acp_server.web.submissions import WEB, JobRequest, RestoreRequest, SessionRequest
from core.away.sessions import RETRY, LiveSessions
from core.checkpoints import wording
from core.config.settings import Settings
from core.gate.describe import presentable
from core.gate.inbox import Receipt
from core.session import saved_changes
from core.session.reports import send_or_report
from core.store.state import State


async def tell_session(state: State, _: Settings, asked: SessionRequest) -> Receipt:
    if asked.action == "stop":
        return await LiveSessions(state).stop(asked.session_id, WEB)
    return await send_or_report(
        state, asked.session_id, RETRY if asked.action == "retry" else asked.text, WEB
    )


async def restore(state: State, settings: Settings, asked: RestoreRequest) -> Receipt:
    """Undo or redo, if that would still do just what the page listed. Raises SaysoError."""
    header = await find_header(state, asked.session)
    saved_changes.check_idle(state, header)
    history = saved_changes.history_of(state, settings, header)
    plan = await anyio.to_thread.run_sync(history.plan, asked.direction)
    if not plan or plan.digest != asked.digest:
        return Receipt("late", "That list is out of date, so nothing was changed.")
    done, errors = await saved_changes.restore(state, header, history, plan, "on the web page")
    if errors:
        causes = "; ".join(f"{history.name_of(path)}: {why}" for path, why in errors.items())
        return Receipt("late", f"Some files could not be changed. {presentable(causes)[:2000]}")
    advice = wording.advice(done, f"At the desk, /{done.direction} force")
    branch = saved_changes.about_branch(state.home, header)
    return Receipt("accepted", f"The {done.direction} is done.{branch} {advice}".rstrip())


async def start_job(state: State, settings: Settings, asked: JobRequest) -> Receipt:
    """Raises SaysoError."""
    if asked.project not in settings.remote_projects:
        fix = "Set `agent.remote_start` for its folder under `projects`."
        return Receipt("invalid", f"No job can be started there from this page. {fix}")
    folder = settings.projects[asked.project].folder
    job = await start_remote_job(state, settings, folder, asked.text, WEB)
    branch = f" on the branch {presentable(job.checkout.branch)}" if job.checkout else ""
    return Receipt("accepted", f"The job has started{branch}.")
