import subprocess
import sys

import pytest

# One thread asks for `package.part` while another is loading `package`, at the moment that is named.
RACE = """
import contextlib, importlib.machinery, sys, threading
from acp_server.cli.main import main

with contextlib.suppress(SystemExit):
    main(["--version"])
other = threading.Thread(target=exec, args=(sys.argv[2], {}))

def pause(moment):
    if moment == sys.argv[1] and not other.ident:
        other.start()
        other.join(0.2)

importlib.machinery.SourceFileLoader.create_module = lambda *_: pause("before")
import package
other.join()
print(package.VALUE)
"""


@pytest.mark.parametrize("moment", ["before", "during"])
@pytest.mark.parametrize(
    "statement", ["import package.part", "import importlib; importlib.import_module('package.part')"]
)
def test_two_threads_can_import_a_package_and_its_part(tmp_path, moment, statement):
    (package := tmp_path / "library/package").mkdir(parents=True)
    (package / "__init__.py").write_text("import __main__\n__main__.pause('during')\nfrom .part import VALUE")
    (package / "part.py").write_text("import package\nVALUE = 'whole'")
    script = RACE.replace("import package\n", f"sys.path.append({str(package.parent)!r})\nimport package\n")
    done = subprocess.run([sys.executable, "-c", script, moment, statement], capture_output=True, text=True)
    assert (done.stdout.split()[-1], done.stderr) == ("whole", "")
