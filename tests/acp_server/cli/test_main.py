"""Mistakes that any subcommand can meet."""

import os
import subprocess

import pytest

from tests.support.jobs import make_repository
from tests.support.programs import SAYSO, sayso

pytestmark = pytest.mark.platforms("linux", reason="sh, /dev/full and names that are not UTF-8")


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("mkdir gone; cd gone; rmdir ../gone; $0 status", "no longer exists"),
        ("$0 run - <&-", "The task is empty"),
        ("$0 status > /dev/full", "No space left"),
        ("$0 status -- extra", "unrecognized arguments: extra"),
        ("$0 run --resume '' Go", "--resume: it is empty"),
        ("$0 run --until '' Go", "--until: it is empty"),
        ("$0 run --until 'make lint\nmake test' Go", "Join its commands with `&&`"),
        ("$0 chat -q ' '", "--query: it is empty"),
        ("$0 prune --older-than 30 --yes", "write 30d"),
        ("$0 approvals log --limit 99999999999999999999", "--limit must"),
        ("$0 changes $(printf '\\377')", "No session has"),
    ],
)
def test_a_mistake_gets_its_cause_and_no_traceback(project, script, said):
    done = subprocess.run(["sh", "-c", script, SAYSO], cwd=project, capture_output=True, text=True, input="")
    assert (done.returncode, said in done.stderr, "Traceback" in done.stderr) == (1, True, False), done.stderr


@pytest.mark.parametrize("word", ["--help", "status"])
def test_a_reader_that_has_gone_is_not_complained_of(word):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        assert subprocess.run([SAYSO, word], stdout=pipe, stderr=subprocess.PIPE).stderr == b""


def test_a_job_in_a_folder_whose_name_is_not_utf_8_is_refused_and_leaves_no_branch(project):
    repository = make_repository(project / os.fsdecode(b"caf\xe9"), {"a": ""})
    assert "is not valid UTF-8" in sayso("run", "Go", cwd=repository).stderr
    assert not list(repository.glob(".git/refs/heads/sayso/*"))
