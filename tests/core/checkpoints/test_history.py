"""What a turn is found to have changed, and what an undo then does, on real files and with real git."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from core.checkpoints import saving
from core.checkpoints.recording import Workspace
from core.checkpoints.refs import STASH, Repository
from core.checkpoints.session import Checkpoints
from core.checkpoints.wording import advice, brief, plan_lines
from core.config import loader
from core.config.sizes import parse_size
from core.errors import SaysoError
from core.git import Git
from core.store.presence import Presence
from tests.core.checkpoints.test_sequences import contents

pytestmark = pytest.mark.anyio
MIB = 2**20
REPOSITORY = "git init -qb main; echo 1 > a; git add a; git commit -qm First"
GIT_STATE = "git for-each-ref refs/heads refs/tags; cat .git/HEAD; git stash list; git status --porcelain"


@pytest.fixture(autouse=True)
def author(monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "A")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "a@example.com")


class Agent:
    """A session's checkpoints, around commands that run for real."""

    def __init__(self, home, folder, name="one", max_size=2**30):
        self.folder, self.workspace = folder, Workspace.of([str(folder)], home, max_size)
        stamp = home.checkpoints_dir / f"{name}.ended"
        self.checkpoints = Checkpoints(name, lambda: self.workspace, Presence(home.locks_dir), stamp)
        self.history, self.jobs = self.checkpoints.history, []

    def shell(self, command):
        return subprocess.check_output(["bash", "-ec", command], cwd=self.folder, text=True)

    async def step(self, command):
        await self.checkpoints.save(is_thorough=True)
        await self.checkpoints.begin_step("call")
        self.shell(command)
        await self.checkpoints.end_steps(["call"])

    async def turn(self, command):
        await self.step(command)
        return await self.checkpoints.end_turn(self.jobs)

    def undo(self, direction="undo", force=False):
        """Returns the lines of its prompt."""
        plan = self.history.plan(direction, force=force)
        assert self.history.apply(plan)[1] == {}
        return plan_lines(self.history, plan)


@pytest.fixture
def agent(home, project):
    return Agent(home, project)


def listed(changes):
    return [f"{file.kind} {file.path}" for file in changes.files]


async def test_folders_permissions_and_hard_links_come_back_as_they_were(agent, project, tmp_path):
    agent.shell(
        "mkdir -p empty/too; echo 1 > private; chmod 600 private; echo 1 > linked; ln linked ../outside"
    )
    await agent.turn("rm -r empty private; mkdir -p new/folder; echo 2 > linked")
    agent.undo()
    assert agent.shell("find . -mindepth 1 | sort").split() == [
        "./empty",
        "./empty/too",
        "./linked",
        "./private",
    ]
    assert (project / "private").stat().st_mode & 0o777 == 0o600
    assert ((project / "linked").read_text(), (tmp_path / "outside").read_text()) == ("1\n", "2\n")


async def test_secrets_and_repositories_go_back_with_their_folder(agent, project):
    agent.shell(f"mkdir -p app/.ssh; cd app; {REPOSITORY}; echo K=1 | tee .env .ssh/key")
    await agent.turn("mv app moved")
    for direction, folder in (("undo", "app"), ("redo", "moved"), ("undo", "app")):
        assert not [line for line in agent.undo(direction) if line.startswith("leave")]
        assert agent.shell(f"ls; cd {folder}; cat .env .ssh/key; git log --format=%s").split() == [
            *(folder, "K=1", "K=1", "First")
        ]


async def test_a_read_only_folder_does_not_stop_an_undo(agent, project):
    agent.shell("mkdir old; echo 1 > old/a; chmod 555 old")
    await agent.turn("echo 2 > old/a; mkdir new; touch new/a; chmod 555 new")
    agent.undo()
    assert (contents(project), (project / "old").stat().st_mode & 0o777) == ({"old/a": b"1\n"}, 0o555)


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        (b"caf\xe9\n", b"caf\xe8\n", "-caf\\xe9\n+caf\\xe8"),
        ("a\nb\n".encode("utf-16"), "a\nc\n".encode("utf-16"), "-b\n+c"),
        (b"a\r\n", b"a\n", "-a\r\n+a"),
        (b"a\r\nb\r\n", b"a\r\nc\r\n", " a\n-b\n+c"),
    ],
)
async def test_a_diff_shows_the_change_however_the_file_is_saved(agent, project, old, new, shown):
    (project / "two\nlines").write_bytes(old)
    (project.parent / "new").write_bytes(new)
    [diff] = agent.history.diffs((await agent.turn("cp ../new two*")).files)
    assert (diff.added, diff.removed, shown in diff.text, diff.text.split("\n")[2][:2]) == (1, 1, True, "@@")


async def test_a_folder_is_rebuildable_only_on_evidence(agent):
    folders = "node_modules dist build .venv cache plain/node_modules plain/dist forced/dist"
    agent.shell(
        f"git init -q; mkdir -p {folders}; touch package.json forced/package.json .venv/pyvenv.cfg; "
        "echo 'Signature: 8a477f597d28d172789f06886806bc55' > cache/CACHEDIR.TAG; echo dist > .gitignore; "
        "touch forced/dist/a; git add -f forced/dist/a"
    )
    changes = await agent.turn(f"for each in {folders}; do echo 1 > $each/a; done")
    assert changes.rebuilt == [".venv", "cache", "dist", "node_modules"]
    assert [file.path for file in changes.files] == [
        *("build/a", "forced/dist/a", "plain/dist/a", "plain/node_modules/a")
    ]


async def test_an_undo_names_a_rebuildable_folder_that_is_gone(agent):
    agent.shell("mkdir node_modules; touch package.json node_modules/a")
    await agent.turn("rm -r node_modules; touch b")
    assert agent.undo() == [
        "delete b",
        "leave node_modules, which was not saved, since a tool can rebuild it",
    ]


async def test_changing_the_evidence_neither_hides_files_nor_makes_them_new(agent, project):
    agent.shell("mkdir data node_modules; touch package.json node_modules/a; echo mine > data/a")
    assert listed(await agent.turn("touch data/pyvenv.cfg; rm package.json")) == [
        *("added data/pyvenv.cfg", "deleted package.json")
    ]
    await agent.turn("rm data/a")
    agent.undo()
    agent.undo()
    assert sorted(contents(project)) == ["data/a", "node_modules/a", "package.json"]


@pytest.mark.parametrize("format", ["sha1", "sha256"])
@pytest.mark.parametrize(
    "command",
    [
        "echo 2 > a; git commit -qam Second; git tag v1",
        "git switch -qc work; git rm -qf a; git commit -qm Gone; git branch -qD old",
        "git stash -qm Mine; git stash drop -q stash@{1}; git checkout -q --detach",
    ],
)
async def test_refs_head_the_stash_and_the_index_go_back(agent, project, command, format):
    agent.shell(f"export GIT_DEFAULT_HASH={format}; {REPOSITORY}; git branch old; echo 3 > a; git stash -q")
    agent.shell("echo staged > b; git add b; echo unstaged >> b")
    before = agent.shell(GIT_STATE)
    assert (await agent.turn(command)).git
    after = agent.shell(GIT_STATE)
    agent.undo()
    assert agent.shell(GIT_STATE) == before != after
    agent.undo("redo")
    assert agent.shell(GIT_STATE) == after


@pytest.mark.parametrize("folder", ["", "lib/src"], ids=["nested", "enclosing"])
async def test_other_repositories_go_back_but_keep_what_was_staged_since(home, project, folder):
    (project / "lib/src").mkdir(parents=True)
    person, agent = Agent(home, project / "lib"), Agent(home, project / folder)
    person.shell(REPOSITORY)
    changes = await agent.turn(f"cd {project}/lib; touch src/b; git add src; git commit -qm Second")
    assert changes.git[-1].endswith(" Second")
    assert brief(agent.history, changes, str).splitlines()[2:] == [f"- {changes.git[-1]}"]
    person.shell("touch mine; git add mine")
    agent.undo()
    assert person.shell("git log --format=%s; git status --porcelain") == "First\nA  mine\n"


async def test_no_ref_moves_while_the_person_bisects(agent):
    agent.shell(REPOSITORY)
    await agent.turn("echo 2 > a; git commit -qam Second")
    agent.shell("git bisect start")
    assert agent.undo(force=True)[-1].endswith("a merge, a rebase or the like is unfinished")
    assert agent.shell("git log --format=%s") == "Second\nFirst\n"


@pytest.mark.parametrize(
    ("since", "why"),
    [
        ("git push -q origin main", "has been pushed"),
        ("git commit -qm Mine --allow-empty", "has changed since"),
    ],
)
async def test_a_branch_that_was_pushed_or_committed_on_never_moves(agent, since, why):
    agent.shell(f"{REPOSITORY}; git clone -q --bare . ../remote; git remote add origin ../remote")
    await agent.turn("echo 2 > a; git commit -qam Second")
    tip = agent.shell(f"{since}; git rev-parse main")
    assert agent.undo(force=True) == ["revert a", f"leave .git, which stays as it is, because main {why}"]
    assert agent.shell("git rev-parse main") == tip


async def test_what_the_person_wrote_between_steps_stays_and_every_version_can_come_back(agent, project):
    agent.shell("echo start > a")
    await agent.step("echo first > a")
    agent.shell("echo person | tee a mine")
    assert listed(await agent.turn("echo second > a")) == ["changed a"]
    agent.undo()
    assert contents(project) == dict.fromkeys(["a", "mine"], b"person\n")
    agent.undo(force=True)
    assert contents(project) == {"a": b"start\n", "mine": b"person\n"}
    await agent.turn("touch later")
    for expected in ("person\n", "second\n"):
        agent.undo("redo")
        assert (project / "a").read_text() == expected


@pytest.mark.parametrize("last", ["echo last > a", "echo start > a", "rm a"])
async def test_each_save_that_a_turn_overwrote_can_come_back(agent, project, last):
    agent.shell("echo start > a")
    saves = [f"save {number}\n" for number in range(6)]
    for save in saves:
        await agent.step("echo agent > a")
        (project / "a").write_text(save)
    await agent.turn(last)
    end = contents(project)
    agent.undo(force=True)
    assert contents(project) == {"a": b"start\n"}
    agent.undo("redo", force=True)
    assert contents(project) == end
    for save in reversed(saves):
        agent.undo("redo", force=True)
        assert (project / "a").read_text() == save
    assert agent.history.plan("redo", force=True) is None


async def test_one_forced_undo_takes_back_a_killed_step_and_a_later_edit(agent, home, project):
    agent.shell("echo start > a")
    await agent.step("echo agent > a")
    await agent.checkpoints.begin_step("killed")
    for lock in list(agent.checkpoints._presence._held):
        agent.checkpoints._presence.release(lock)
    agent.shell("echo person > a")
    done, errors = agent.history.apply(agent.history.plan("undo", force=True))
    assert (contents(project), done.left, errors) == ({"a": b"start\n"}, {}, {})
    assert "set aside too" in advice(done, "force")
    agent.undo("redo")
    assert contents(project) == {"a": b"person\n"}


@pytest.mark.parametrize("filled_by", ["one", "two"])
async def test_a_running_job_keeps_the_copy_of_a_file_that_stops_fitting(home, project, filled_by):
    sessions = {name: Agent(home, project, name, max_size=4 * MIB) for name in ("one", "two")}
    agent, other = sessions["one"], sessions[filled_by]
    agent.shell(f"head -c {2 * MIB} /dev/urandom > large")
    large = contents(project)["large"]
    await agent.checkpoints.save(is_thorough=True)
    await agent.checkpoints.begin_step("job")
    agent.jobs.append("job")
    await agent.checkpoints.end_turn(agent.jobs)
    await other.turn(f"for n in 1 2 3; do head -c {MIB} /dev/urandom > small$n; done")
    agent.shell(": > large")  # the job does
    await other.turn(f"head -c {MIB} /dev/urandom > small1")
    while not (project / "large").stat().st_size:
        agent.undo(force=True)
    assert contents(project)["large"] == large


async def test_installed_files_get_copies_of_their_own_and_other_links_are_named(agent, project):
    agent.shell(
        "mkdir -p ../cache .venv/lib node_modules/a bare/node_modules; touch .venv/pyvenv.cfg package.json; "
        "echo 1 > ../cache/a; chmod 751 ../cache/a; touch -t 202001010000 ../cache/a; echo 1 > pair; "
        "for each in .venv/lib node_modules/a bare/node_modules .; do ln ../cache/a $each; done; "
        "ln pair node_modules/pair"
    )
    await agent.checkpoints.save(is_thorough=True, for_scripts=True)
    assert agent.checkpoints.linked == (str(project / "a"),)
    copies = ".venv/lib/a node_modules/a/a bare/node_modules/a"
    assert len({*agent.shell(f"ls -lg a {copies} | cut -c1-10; cat {copies}").split()}) == 2
    assert [(project / name).stat().st_nlink for name in (*copies.split(), "pair")] == [1, 1, 1, 2]
    assert (project / ".venv/lib/a").stat().st_mtime_ns == (project / "a").stat().st_mtime_ns
    assert not (await agent.turn("true")).has_any


@pytest.mark.parametrize("folder", ["node_modules/a/lib", "node_modules/a/lib/new/too"])
async def test_a_link_made_deep_in_a_package_is_found_before_the_next_step(agent, project, folder):
    agent.shell("mkdir -p node_modules/a/lib; touch package.json; echo 1 > ../theirs; sleep 0.03")
    await agent.checkpoints.save(is_thorough=True, for_scripts=True)
    agent.shell(f"mkdir -p {folder}; ln ../theirs {folder}/linked")
    await agent.step(f"echo 2 > {folder}/linked")
    assert (project.parent / "theirs").read_text() == "1\n"


async def test_installed_files_that_there_is_no_room_to_copy_are_named(agent, project, monkeypatch):
    agent.shell("mkdir node_modules; touch package.json; echo 1 > ../a; ln ../a node_modules")
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=2))
    await agent.checkpoints.save(is_thorough=True, for_scripts=True)
    assert agent.checkpoints.linked == (str(project / "node_modules/a"),)


async def test_an_undo_finishes_though_the_person_made_a_folder_a_file_between_steps(agent, project):
    agent.shell("mkdir data; echo start > data/a")
    await agent.step("rm data/a")
    agent.shell("rmdir data; echo person > data")
    await agent.turn("rm data")
    assert agent.undo() == [
        "restore data",
        "leave data/a, which was in a folder whose place a restored file takes",
    ]
    (project / "data").unlink()
    agent.undo(force=True)
    assert contents(project) == {"data/a": b"start\n"}


async def test_a_second_session_keeps_what_it_wrote_while_the_first_ran_a_command(agent, home, project):
    second = Agent(home, project, "two")
    await agent.checkpoints.begin_step("long")
    agent.shell("touch early")
    assert listed(await second.turn("touch theirs")) == ["added theirs"]
    agent.shell("touch late")
    assert listed(await agent.checkpoints.end_turn()) == ["added early", "added late"]
    assert agent.undo()[-1] == "leave theirs, which may have been changed by somebody else"
    assert list(contents(project)) == ["theirs"]
    assert second.undo() == ["delete theirs (Sayso cannot tell whose change this is)"]


async def test_work_after_a_failed_closing_scan_is_not_the_turns(agent, project, monkeypatch):
    await agent.checkpoints.begin_step("call")
    agent.shell("touch made")
    with monkeypatch.context() as patch, pytest.raises(SaysoError, match="over 0 files"):  # noqa: PT012
        patch.setattr("core.checkpoints.scan.MOST_FILES", 0)
        await agent.checkpoints.end_turn()
    agent.shell("sleep 0.02; touch mine")
    assert agent.undo() == ["delete made"]


def test_no_stash_is_missing_at_any_moment_of_a_restore(agent, project, monkeypatch):
    agent.shell(f"{REPOSITORY}; for n in 2 3 4; do echo $n > a; git stash -qm Own$n; done")
    repository, run = Repository(str(project), []), Git.run
    wanted = repository.refs()[STASH]
    agent.shell("git stash drop -q stash@{1}; echo 5 > a; git stash -qm New")

    def run_and_look(*arguments, **options):
        output = run(*arguments, **options)
        assert all(name in agent.shell("git stash list") for name in ("Own2", "Own4"))
        return output

    monkeypatch.setattr(Git, "run", run_and_look)
    repository.move(STASH, repository.refs()[STASH], wanted, "undo")
    assert repository.refs()[STASH] == wanted


async def test_an_undo_with_nothing_to_do_keeps_the_turn(agent, project):
    agent.shell(REPOSITORY)
    await agent.turn("echo 2 > a")
    agent.shell("git stash -q")
    assert agent.undo() == []
    agent.shell("git stash pop -q")
    assert agent.undo() == ["revert a"]


async def test_the_oldest_turns_make_room_but_never_what_an_undo_set_aside(home, project):
    agent = Agent(home, project, max_size=5 * MIB)
    await agent.turn(f"head -c {MIB} /dev/urandom > aside")
    aside = contents(project)["aside"]
    agent.undo()
    for _ in range(6):
        await agent.turn(f"head -c {MIB} /dev/urandom > a")
        assert agent.workspace.file.stat().st_size <= 5 * MIB
    assert len(agent.history.turns()) == 2
    agent.undo("redo")
    assert contents(project)["aside"] == aside


async def test_what_does_not_fit_is_named_and_a_turns_own_output_is_not_protected(home, project):
    agent = Agent(home, project, max_size=MIB)
    agent.shell(f"head -c {2 * MIB} /dev/zero > large; echo small > grows; mkdir .cache; touch .cache/a.key")
    await agent.step("cat large >> grows")
    await agent.checkpoints.save(is_thorough=True)
    assert agent.checkpoints.unsaved == (str(project / ".cache/a.key"), str(project / "large"))
    assert listed(await agent.turn("gzip large")) == ["changed grows", "deleted large", "added large.gz"]
    assert agent.undo() == [
        "leave grows, which is unreadable or too large to set aside",
        "leave large, which was not saved, so it cannot be restored",
        "leave large.gz, which may be the only copy of a file that was not saved",
    ]


async def test_a_large_file_that_an_asked_step_only_moved_comes_back(agent, project, monkeypatch):
    monkeypatch.setattr("core.checkpoints.recording._LIGHT_BYTES", MIB)
    agent.shell(f"mkdir data; head -c {2 * MIB} /dev/urandom > data/large")
    before = contents(project)
    await agent.checkpoints.begin_step("call")
    agent.shell("mv data datasets")
    await agent.checkpoints.end_turn()
    assert agent.workspace.file.stat().st_size < MIB
    agent.undo()
    assert contents(project) == before


async def test_only_fifty_turns_are_kept_and_an_unchanged_file_is_not_read_again(agent, project, monkeypatch):
    monkeypatch.setattr("core.checkpoints.pruning.KEPT_TURNS", 2)
    agent.shell("echo same > unchanged; sleep 0.03")
    read, chunks = [], saving._chunks
    monkeypatch.setattr(saving, "_chunks", lambda path, status: read.append(path) or chunks(path, status))
    for _ in range(6):
        await agent.turn(f"head -c {MIB} /dev/urandom > a")
    assert (len(agent.history.turns()), read.count(str(project / "unchanged"))) == (2, 1)
    assert agent.workspace.file.stat().st_size < 4 * MIB


@pytest.mark.parametrize("journal", ["wal", "delete"])
async def test_a_database_that_is_being_written_is_restored_with_its_journal(
    agent, project, monkeypatch, journal
):
    server = sqlite3.connect(project / "app.db", isolation_level=None, check_same_thread=False)
    chunks, waiting = saving._chunks, []

    def chunks_after_a_write(path, status):
        if waiting:
            server.execute(waiting.pop())
        return chunks(path, status)

    monkeypatch.setattr(saving, "_chunks", chunks_after_a_write)
    with closing(server):
        server.executescript(f"PRAGMA journal_mode = {journal}; PRAGMA synchronous = OFF; CREATE TABLE t (x)")
        for _ in range(10):
            server.execute(insert := "INSERT INTO t VALUES (randomblob(9000))")
            waiting += [insert] * 2
            await agent.checkpoints.save(is_thorough=True)
            assert (agent.checkpoints.unsaved, waiting) == ((), [])
        server.execute(insert)
        waiting.append(insert)
        await agent.checkpoints.begin_step("call")
    agent.shell(": > app.db")
    await agent.checkpoints.end_turn()
    agent.undo()
    with closing(sqlite3.connect(project / "app.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        assert database.execute("SELECT count(*) FROM t").fetchone() == (32,)


async def test_a_file_that_is_only_named_like_a_journal_is_left_alone(agent, project):
    agent.shell("echo 1 | tee dream dream-journal")
    await agent.turn("echo 2 > dream")
    assert agent.undo(force=True) == ["revert dream"]


async def test_a_full_disk_fails_a_checkpoint_and_leaves_the_store_usable(agent, project):
    import resource

    await agent.turn("echo 1 > a")
    agent.shell(f"head -c {4 * MIB} /dev/urandom > b")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, limits[1]))
    try:
        with pytest.raises(SaysoError, match="cannot be used"):
            await agent.checkpoints.save(is_thorough=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert agent.undo() == ["delete a"]


async def test_the_error_for_a_damaged_store_gives_a_fix_that_works(agent):
    await agent.turn("touch a")
    agent.workspace.file.write_text("not what it was" * 100)
    with pytest.raises(SaysoError, match="move it aside"):
        agent.history.turns()
    agent.workspace.file.unlink()
    assert listed(await agent.turn("touch b")) == ["added b"]


KILLED_UNDO = """
import os, sys
from core.checkpoints.history import History
from core.checkpoints.recording import Workspace
from core.config.home import Home

def die_at_the_second_rename(event, _, renames=[]):
    if event == "os.rename" and len(renames := renames.__iadd__([1])) == 2:
        os.kill(os.getpid(), 9)

sys.addaudithook(die_at_the_second_rename)
history = History("one", Workspace.of([sys.argv[1]], Home.find(), 2**30))
history.apply(history.plan("undo"))
"""


async def test_an_undo_that_is_killed_leaves_no_draft_and_can_be_finished_and_redone(agent, project):
    agent.shell("echo old | tee a b c")
    await agent.turn("echo new | tee a b c")
    assert subprocess.run([sys.executable, "-c", KILLED_UNDO, project]).returncode == -signal.SIGKILL
    assert contents(project) == {"a": b"old\n", "b": b"new\n", "c": b"new\n"}
    assert agent.undo() == ["revert b", "revert c"]
    agent.undo("redo")
    assert contents(project) == dict.fromkeys("abc", b"new\n")


def test_sizes_are_read_as_people_write_them():
    texts = ("2GiB", "500 MB", "1.5g", "64KiB", "4096")
    assert list(map(parse_size, texts)) == [2**31, 500 * 10**6, 3 * 2**29, 2**16, 4096]
    [problem] = loader.read("checkpoints: {max_size: lots}", {}).problems
    assert "is not a size. Write it like `2GiB`" in str(problem)
