"""The words that command-line tools use for what they do. They let one rule serve tools that are unknown."""

from core.policy.rules.programs import names

DESTROYING = names(
    "delete del destroy remove rm rmi purge drop prune wipe erase forget truncate terminate uninstall "
    "teardown nuke obliterate expunge flush flushall flushdb"
)
# What follows one of these is the task or program to run.
RUNNING = names("run r run-script task exec x do dlx workspace")
# What follows one of these is its object, and no longer part of the subcommand.
ORDINARY = names(
    "list ls get show view describe status info inspect search find grep query read cat log logs diff help "
    "version check test lint format fmt build compile generate install add create new init set put edit "
    "update upgrade apply deploy start stop restart up down open close push pull fetch sync clone commit "
    "import export upload download login logout comment send watch serve"
)
# Every operand of these is a task. With the flags that choose none.
TASK_RUNNERS = {
    "make": "-sBkw -j? --silent --quiet --keep-going --always-make --no-print-directory",
    "gmake": "-sBkw -j?",
    "just": "-qv",
    "task": "-sv",
    "rake": "-qt",
    "gradle": "-qi --quiet --info --stacktrace --no-daemon --offline --console= --tests=",
    "gradlew": "-qi --quiet --info --stacktrace --no-daemon --offline --console= --tests=",
    "mvn": "-qBo -D=",
    "mvnw": "-qBo -D=",
    "turbo": "-F= --filter= --force --continue --parallel --concurrency=",
    **dict.fromkeys(("gulp", "grunt", "mage", "ant", "sbt", "invoke", "inv"), ""),
    **dict.fromkeys(("npm-run-all", "run-s", "run-p"), "-spl --serial --parallel --print-label"),
}
# Flags that come before a task, and pick the package or the folder that it belongs to.
PACKAGE_FLAGS = {
    "npm": "-w= --workspace= --prefix=",
    "pnpm": "-r -FC= --recursive --filter= --dir=",
    "yarn": "--cwd=",
    "bun": "--cwd= --filter=",
    "make": "-C= --directory=",
    "go": "-C=",
}
# Their first word says all that they do, unless `SUBCOMMAND_GROUPS` has it.
WITH_ONE_VERB = names("git npm pnpm bun cargo go pip uv deno composer docker podman kubectl gh glab aws ruff")
# The values of these flags are text for people.
PROSE_FLAGS = names(
    "-m --message --title --body --description --notes --comment --reason --prompt --text --grep --query"
)
