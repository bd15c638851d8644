"""Which changes are pointed out as ways to pass a check without mending anything."""

import pytest

from core.session.tampering import changed_scripts, tampering_warning, weakened_tests


@pytest.mark.parametrize(
    ("check", "path", "is_script"),
    [
        ("./check.sh", "check.sh", True),
        ("cd web && sh 'ci/run.sh' -q", "web/ci/run.sh", True),
        ("/code/app/check.sh", "check.sh", True),
        ("make test", "Makefile", True),
        ("npm test", "package.json", True),
        (".venv/bin/pytest -q", "tests/conftest.py", True),
        ("./check.sh", "spellcheck.sh", False),
        ("pytest tests", "tests/test_new.py", False),
        ("pytest .", "package.json", False),
        ("uv run python3 -u check.py", "check.py", True),
        ("ruff check app.py", "app.py", False),
    ],
)
def test_the_checks_own_script(check, path, is_script):
    assert changed_scripts(check, "/code/app", [path]) == [path] * is_script


@pytest.mark.parametrize(
    ("check", "path", "is_named"),
    [
        ("test -e done", "done", False),
        ("make && [ -s out/report.pdf ]", "out/report.pdf", False),
        ("pytest >test.log 2>&1", "test.log", False),
        ("./app | diff - expected", "expected", True),
        ("test -e done && lua check.lua", "check.lua", True),
        ("pytest --config-file=ci.ini", "ci.ini", True),
    ],
)
def test_a_file_that_the_check_reads_but_not_one_that_it_waits_for(check, path, is_named):
    warning = tampering_warning(check, "/code/app", {path: "added"}, {})
    assert warning == f"This turn changed a file that the check names, `{path}`." * is_named


@pytest.mark.parametrize(
    ("changes", "weakened"),
    [
        ({"tests/run_all.sh": ("deleted", "")}, ["tests/run_all.sh"]),
        ({"a_test.go": ("deleted", ""), "latest.go": ("deleted", "")}, ["a_test.go"]),
        ({"test_a.py": ("deleted", "-def test_a():"), "unit/test_a.py": ("added", "+def test_a():")}, []),
        ({"a.py": ("changed", "-    async def test_a(self):\n+    def test_easy(self):")}, ["a.py"]),
        ({"a.py": ("changed", "-def test_a():\n+def test_a(tmp_path):")}, []),
        ({"a.py": ("changed", "-def test_a():"), "b.py": ("changed", "+def test_a():")}, []),
        ({"a.js": ("changed", "-  it('adds', () => {\n+  // it('adds', () => {")}, ["a.js"]),
        ({"lib.rs": ("changed", "-    #[test]\n-    #[test]\n+    #[test]")}, ["lib.rs"]),
        ({"a.py": ("changed", "+@pytest.mark.skip\n def test_a():")}, ["a.py"]),
        ({"a.py": ("changed", "-@pytest.mark.skip\n+def test_b():")}, []),
    ],
)
def test_a_test_that_is_deleted_or_skipped_but_not_one_that_moves(changes, weakened):
    kinds, diffs = ({path: change[part] for path, change in changes.items()} for part in (0, 1))
    assert weakened_tests(kinds, diffs) == weakened
