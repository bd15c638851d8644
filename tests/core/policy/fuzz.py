"""Compares the policy with real bash, on scripts whose only effect is to leave marker files.

The marker is `touch mN` or `> mN`, in a temporary folder. PATH holds a few harmless programs and no others.
"""

import os
import random
import re
import shutil
import subprocess
from collections import Counter

from tests.support.policy import judge

PROGRAMS = ("touch", "cat", "ls", "wc", "head", "sort", "env", "xargs", "bash", "sh", "timeout", "nice")

HARMLESS = (
    "ls", "echo W", "echo W W", "cat a", "true", "false", "wc -l a", "pwd", "printf %s W", "v=W", "sort a W",
    "[ -n W ]", "[[ W == W ]]", "[[ W -eq 1 ]]", "test W", ": W", "v=echo", "$v W", "read v", "cat <<< W",
    "echo $v", "head -1 < a", "ls 2>&1", "ls >/dev/null",
)  # fmt: skip
MARKERS = (
    "touch M", "\\touch M", "t'ou'ch M", '"touch" M', "tou\\\nch M", "$'\\x74ouch' M", "{touch,M}", "> M",
    "echo >> M", "ls >& M", "sort -o M a", "env touch M", "echo M | xargs touch", "command touch M",
    "v=touch; $v M", "nice timeout 5 touch M", "$(echo touch) M", "v='a[$(touch M)]'", "v='touch M'",
)  # fmt: skip
WORDS = (
    "a", "a", "-n", "'S'", '"S"', "$(S)", '"$(S)"', "`S`", '"`S`"', "<(S)", "${u:-W}", '"${u:-W}"', "$v",
    '"$v"', "${v%a}", "$((1+2))", "$((v))", "\\W", "WW", "{W,W}", "$'S'", "#W", "a#", "*", "${#v}", "'$(S)'",
    '"\\$(S)"', '$"W"', "$", "${v:W}", "$[W]",
)  # fmt: skip
SCRIPTS = (
    "S; S", "S && S", "S || S", "S | S", "S\nS", "S & S", "(S)", "{ S; }", "! S", "time S", "S # S",
    "if S; then S; else S; fi", "for v in W W; do S; done", "for v in W; do S; done", "S \\\nS",
    "case W in W) S;; *) S;; esac",
    "while S; do S; break; done", "f() { S; }; f", "bash -c 'S'", 'eval "S"', "echo 'S' | sh", "v=W S",
    "cat <<E\nW\nE\nS", "cat <<'E'\nS\nE", "cat <<-E\n\tW\n\tE\nS", "cat <<E | S\nW\nE", "sh <<E\nS\nE",
    "cat <<E; S\nW\nE", "echo \"$(cat <<'E'\nS\nE\n)\"",
)  # fmt: skip
NOISE = (*"\\\\''\"\"`$#(){};&|<> \t\n\r!=[]*E", "\\\n", "$(", "${", "<<", "\nE\n", "é", "\\`")


def generate(rng):
    markers = iter(range(10**6))
    marker_share = rng.choice([0.1, 0.3, 0.5])

    def fill(template, depth):
        return re.sub("[SWM]", lambda slot: expand(slot[0], depth), template)

    def expand(kind, depth):
        if kind == "M":
            return f"m{next(markers)}"
        if kind == "W":
            return fill(rng.choice(WORDS), depth - 1) if depth > 0 else "a"
        if depth > 0 and rng.random() < 0.5:
            return fill(rng.choice(SCRIPTS), depth - 1)
        return fill(rng.choice(MARKERS if rng.random() < marker_share else HARMLESS), depth)

    script = expand("S", rng.randint(1, 3))
    for _ in range(rng.choice([0, 0, 1, 1, 2, 3])):
        at = rng.randrange(len(script) + 1)
        script = script[:at] + rng.choice([*NOISE, "", "", ""]) + script[at + rng.choice([0, 0, 1]) :]
    return script


def is_confined(script):
    """Noise must not turn `/dev/null` into some other path outside the folder."""
    return "/" not in re.sub(r" >/dev/null(?=[ ;\n]|\Z)", "", script)


def compare(folder, seed, count):
    """Returns what was seen, and the scripts on which the policy and bash disagree."""
    tools, work = folder / "bin", folder / "work"
    tools.mkdir()
    work.mkdir()
    for name in PROGRAMS:
        (tools / name).symlink_to(shutil.which(name))
    rng = random.Random(seed)
    seen, disagreements = Counter(), []
    while seen["scripts"] < count:
        script = generate(rng)
        if not is_confined(script):
            continue
        seen["scripts"] += 1
        (work / "a").write_text("a\n")
        decision = judge(script, cwd=str(work), resolve=os.path.realpath, list_folder=os.listdir)
        if any(part.rule == "unresolved" for part in decision.parts) or decision.verdict == "hardline-deny":
            # The policy claims nothing about it, so there is nothing to compare.
            seen["unresolved"] += 1
            continue
        made = _run(script, work, tools)
        found = " ".join(part.text for part in decision.parts if part.risk != "read-only")
        seen["read-only" if decision.verdict == "allow" else "asked"] += 1
        seen["left a marker"] += bool(made)
        missed = [name for name in made if re.fullmatch("m[0-9]+", name) and not _names(found, name)]
        if missed or (made and decision.verdict == "allow"):
            disagreements.append((script, made))
    return seen, disagreements


def _names(found, marker):
    # Braces and quotes can splice a marker's name together.
    return marker in re.sub(r"[\\'\"\n]", "", found) or "{" in found


def _run(script, work, tools):
    process = subprocess.Popen(
        [tools / "bash", "-c", "--", script],
        cwd=work,
        env={"PATH": str(tools), "HOME": str(work)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        # The pipe stays open until background jobs have ended too.
        process.communicate(timeout=2)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, 9)
        process.communicate()
    made = [path.name for path in work.iterdir() if path.name != "a" or path.read_bytes() != b"a\n"]
    for path in work.iterdir():
        path.unlink()
    return made
