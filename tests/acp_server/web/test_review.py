"""Reviewing, undoing and starting work from the page: in real Chromium, and over plain HTTP."""

import html
import json
import re

import httpx2
import pytest
from playwright.sync_api import expect

from tests.core.text.test_redaction import KEY, leaked
from tests.support.browser import WEB_REPLIES, button, in_one_browser, open_cards
from tests.support.jobs import git, make_repository, start, write_files
from tests.support.model import asks, calls, runs, says
from tests.support.observe import eventually
from tests.support.programs import require_program, sayso

pytestmark = in_one_browser

NAME = "<img src=x onerror=alert(1)>.txt"
WORK = f"echo '<b>new</b>' > '{NAME}'; sed -i s/old/new/ app.py; rm gone.txt"


class Client:
    """The page's requests, without a browser."""

    def __init__(self, web):
        self._url = httpx2.URL(web.address)

    def get(self, path, **query):
        return httpx2.get(self._url.copy_with(path=path).copy_merge_params(query), timeout=30)

    def post(self, path, **body):
        return httpx2.post(self._url.copy_with(path=path), json=body, timeout=30).json()

    def parts(self, session, **query):
        """The text of a part of a review, and of every part that it leads to."""
        found = self.get("/review", session=session, **query).text
        more = (httpx2.QueryParams(html.unescape(each)) for each in re.findall(r'data-load="(.*?)"', found))
        return [found, *(text for each in more for text in self.parts(**each))]

    def plan(self, session):
        shown = self.get("/review", session=session, part="plan").text
        return {"session": session, "direction": "undo", "digest": re.search(r'digest="(\w+)', shown)[1]}


def statuses():
    return [json.loads(line) for line in sayso("status", "--json", check=True).stdout.splitlines()]


def is_any_in_turn():
    return any(each["state"] in ("working", "waiting") for each in statuses())


@pytest.fixture
def closing_jobs():
    yield
    for each in statuses():
        sayso("close", each["session_id"], check=True)


@pytest.fixture
def worked(start_editor, configure, model, project):
    """An editor whose turn has added, changed and deleted a file."""
    configure(model=model.settings, approvals={"mode": "manual"}, notifications=WEB_REPLIES)
    write_files(project, {"app.py": "old\n", "gone.txt": "a\nb\n"})
    model.script(runs(WORK), says("I did <i>it</i>."))
    editor = start_editor()
    editor.turn("Tidy up", "allow_once")
    return editor


def test_a_closed_sessions_work_is_read_undone_and_redone_over_a_bad_link(worked, open_page, link, project):
    worked.close()
    page = open_page("phone", link)
    page.set_viewport_size({"width": 320, "height": 640})
    closed = page.locator("#closed .session")
    expect(closed.locator(".kind")).to_have_text("Finished")
    expect(closed).to_contain_text("deleted gone.txt (+0 -2)")
    closed.get_by_role("link").tap()
    files = page.locator("details.file summary")
    expect(files).to_have_text([f"Added {NAME} +1 -0", "Changed app.py +1 -1", "Deleted gone.txt +0 -2"])
    expect(page.locator("#review .diff .added")).to_have_text(["+<b>new</b>", "+new"])
    assert page.evaluate("document.documentElement.scrollWidth") == 320

    button(page, "Undo last turn").tap()
    expect(page.locator("#plan")).to_contain_text("restore gone.txt")
    link.go_down()
    button(page, "Yes, undo").tap()
    expect(page.locator("#restore")).to_contain_text("did not confirm")
    link.is_down = False
    expect(page.locator("#restore")).to_contain_text("It did not arrive.")
    assert not (project / "gone.txt").exists()

    link.cuts_reply_to = b'"digest"'
    button(page, "Undo last turn").tap()
    button(page, "Yes, undo").tap()
    expect(page.locator("#restore")).to_contain_text("The undo is done.")
    expect(files).to_have_count(0)
    assert {path.name: path.read_text() for path in project.iterdir()} == {
        "app.py": "old\n",
        "gone.txt": "a\nb\n",
    }
    button(page, "Redo").tap()
    button(page, "Yes, redo").tap()
    expect(page.locator("#restore")).to_contain_text("The redo is done.")
    assert (project / "app.py").read_text() == "new\n"

    button(page, "Conversation").tap()
    expect(page.locator(".by-person, .by-agent")).to_have_text(["Tidy up", "I did <i>it</i>."])
    expect(page.locator(".step")).to_contain_text(NAME)
    page.go_back()
    expect(closed).to_be_visible()


def test_a_prompt_is_one_press_away_from_a_review(worked, open_page):
    page = open_page()
    page.locator("#sessions").get_by_role("link").click()
    expect(page.locator("details.file")).to_have_count(3)
    worked.prompt("/run touch more")
    button(page, "1 waiting").click()
    expect(open_cards(page)).to_be_in_viewport()


def test_an_open_session_stops_listing_changes_that_the_page_has_undone(worked, start_web):
    web = Client(start_web())
    eventually(lambda: statuses()[0]["changed"] and not is_any_in_turn())
    assert web.post("/restore", **web.plan(worked.session), key="1")["status"] == "accepted"
    eventually(lambda: [(each["changed"], each["changes"]) for each in statuses()] == [([], "")])


def test_no_buttons_label_is_cut_on_a_narrow_phone(worked, open_page, model):
    page = open_page("phone", viewport={"width": 320, "height": 640})
    model.script(asks({"question": "Which?"}))
    worked.prompt("Ask me")
    expect(button(page, "Send answer")).to_be_visible()
    is_cut = "all => all.filter(each => each.scrollWidth > each.clientWidth).map(each => each.textContent)"
    assert page.locator("button").evaluate_all(is_cut) == []


def test_a_confirmation_counts_only_for_the_turn_and_the_files_that_it_listed(
    worked, start_web, start_editor, configure, project
):
    web, session = Client(start_web()), worked.session
    eventually(lambda: not is_any_in_turn())
    stale = web.plan(session)
    (project / "app.py").write_text("mine\n")
    assert "out of date" in web.post("/restore", **stale, key="1")["message"]

    stale = web.plan(session)
    worked.turn("/run touch later", "allow_once")
    eventually(lambda: not is_any_in_turn())
    assert "out of date" in web.post("/restore", **stale, key="2")["message"]

    plan, other = web.plan(session), start_editor()
    turn = other.prompt("/run touch other")
    eventually(is_any_in_turn)
    assert "is taking a turn" in web.post("/restore", **plan, key="3")["message"]
    other.cancel()
    other.finish(turn)
    eventually(lambda: not is_any_in_turn())

    configure()
    assert "is off" in web.post("/restore", **plan, key="4")["message"]
    configure(notifications=WEB_REPLIES)
    assert (project / "later").exists()
    replies = [web.post("/restore", **plan, key="5"), Client(start_web()).post("/restore", **plan, key="5")]
    assert [each["status"] for each in replies] == ["accepted", "accepted"]
    assert "out of date" in web.post("/restore", **plan, key="6")["message"]
    assert sorted(path.name for path in project.iterdir()) == [NAME, "app.py"]


def test_no_secret_is_served(desk, start_web, model, project):
    write_files(project, {".env": "WORD=swordfish\n", "notes": "plain words\n", "show.sh": "cat .env\n"})
    script = [runs("cat .env"), runs("sh show.sh"), calls(("read_file", {"path": ".env"}))]
    script += [runs("echo WORD=marlin >> .env"), calls(("write_file", {"path": "key.txt", "content": KEY}))]
    model.script(*script, runs("cat notes"), says(*KEY))
    editor = desk.open()
    editor.turn("Look around", *["allow_once"] * len(script))
    assert "swordfish" in str(model.requests[-1])
    served = "".join(Client(start_web()).parts(editor.session, part="overview"))
    assert all(words in served for words in ("cat .env", "key.txt", "[redacted]", "may hold a secret"))
    assert ("plain words" in served) != desk.is_wrapped  # a command that ran unasked is never shown
    assert "swordfish" not in served
    assert not leaked(served)


def test_a_turns_commits_are_listed_as_text(worked, start_web, project):
    make_repository(project, {})
    worked.turn("/run git -c user.name=A -c user.email=a@b commit --allow-empty -m '<b>Tidy'", "allow_once")
    served = "".join(Client(start_web()).parts(worked.session, part="turns"))
    assert "1 commit" in served
    assert re.search(r"<li>commit .*&lt;b&gt;Tidy", served)


def test_a_large_change_comes_in_pages_and_only_its_own_files_are_served(worked, start_web, start_editor):
    worked.turn("/run seq 1200 > long; for n in $(seq 70); do echo $n > f$n; done", "allow_once")
    web, other = Client(start_web()), start_editor()
    other.turn("/help")
    first = web.get("/review", session=worked.session, part="files").text
    assert (first.count("<details"), "44 left" in first) == (30, True)
    served = "".join(web.parts(worked.session, part="files"))
    assert (served.count("<details"), served.count('<span class="added">')) == (74, 1200 + 70 + 2)
    key = re.search(r"file=(\w+)", first)[1]
    for session, file in [(other.session, key), (worked.session, "app.py"), ("nobody", key)]:
        assert web.get("/review", session=session, part="diff", file=file).status_code == 503
    assert web.get("/review", session=worked.session, part="_changes").status_code == 400


@pytest.mark.platforms("linux", reason="bubblewrap")
@pytest.mark.usefixtures("closing_jobs")
def test_a_job_starts_once_and_only_where_the_config_allows(
    open_page, link, configure, model, project, tmp_path
):
    require_program("bwrap")
    make_repository(project, {"app.py": "old\n"})
    allowed = {"agent": {"remote_start": True}}
    projects = {str(project): allowed, str(tmp_path): {}}
    configure(model=model.settings, notifications=WEB_REPLIES, projects=projects, **allowed)
    model.script(runs("echo new > app.py"), says("It is new."))
    page = open_page(web=link)
    expect(page.get_by_label("Project").locator("option")).to_have_count(1)
    link.cuts_reply_to = b"Renew it"
    page.get_by_label("Task").fill("Renew it")
    button(page, "Start").click()
    expect(page.locator("#start")).to_contain_text("The job has started on the branch sayso/")
    expect(page.locator(".session")).to_contain_text("changed app.py (+1 -1)")
    [branch] = [each["branch"] for each in statuses()]
    expect(page.locator(".session")).to_contain_text(branch)
    assert (git(project, "show", f"{branch}:app.py"), (project / "app.py").read_text()) == (
        "new",
        "old\n",
    )

    link.cuts_reply_to = None
    page.get_by_role("link", name="Review").click()
    for direction, text in [("undo", "old"), ("redo", "new")]:
        button(page, direction).click()
        button(page, f"Yes, {direction}").click()
        expect(page.locator("#restore")).to_contain_text(f"The {direction} is done.")
        expect(page.locator("#restore")).to_contain_text(f"The result is on the branch {branch}.")
        assert git(project, "show", f"{branch}:app.py") == text

    web, task = Client(link), {"project": str(project), "text": "More"}
    assert "remote_start" in web.post("/jobs", **task | {"project": str(tmp_path)}, key="1")["message"]
    assert "slash command" in web.post("/jobs", **task | {"text": "/run ls"}, key="2")["message"]
    assert "unknown field" in web.post("/jobs", **task, mode="default", key="3")["message"]
    configure(model=model.settings, notifications=WEB_REPLIES, projects=projects, approvals={"mode": "off"})
    assert "approvals are off" in web.post("/jobs", **task, key="4")["message"]
    assert git(project, "branch", "--list", "sayso/*") == branch


@pytest.mark.usefixtures("closing_jobs")
def test_an_edit_points_to_its_diff_and_a_merged_jobs_undo_names_its_new_branch(
    start_web, configure, model, project
):
    configure(model=model.settings)
    model.script(calls(("write_file", {"path": "app.py", "content": "new"})))
    name = start(make_repository(project, {"app.py": ""}), "--wait", "--mode", "accept_edits", "Renew it")
    [branch] = [each["branch"] for each in statuses()]
    sayso("close", name, check=True)
    conversation = Client(start_web()).get("/review", session=name, part="conversation").text
    assert ("under Changes" in conversation, "secret" in conversation) == (True, False)
    git(project, "merge", branch)
    git(project, "branch", "--delete", branch)
    assert f"is on the branch {branch}-2." in sayso("undo", name, "--yes", check=True).stdout


@pytest.mark.usefixtures("closing_jobs")
def test_no_job_starts_in_a_project_whose_folder_is_missing(start_web, configure, model, project):
    typo = str(make_repository(project, {"app.py": ""}) / "typo")
    projects = {typo: {"agent": {"remote_start": True}}}
    configure(model=model.settings, notifications=WEB_REPLIES, projects=projects)
    assert "no folder" in Client(start_web()).post("/jobs", project=typo, text="Go", key="1")["message"]


@pytest.mark.usefixtures("closing_jobs")
def test_a_discarded_jobs_page_names_no_folder_and_offers_no_undo(start_web, configure, model, project):
    configure(model=model.settings, notifications=WEB_REPLIES)
    name = start(make_repository(project, {"app.py": ""}), "--wait", "--mode", "accept_edits", "Look around")
    web = Client(start_web())
    assert "sayso-jobs" in web.get("/review", session=name, part="overview").text
    sayso("close", name, "--discard", "--yes", check=True)
    listed, review = web.get("/closed").text, web.get("/review", session=name, part="overview").text
    assert ("Discarded" in listed, '<form id="restore" hidden>' in review) == (True, True)
    assert "sayso-jobs" not in listed + review
