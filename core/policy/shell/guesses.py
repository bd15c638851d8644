"""The commands that a program which is not understood may pass on, as `sometool git push -f` may."""

from core.policy.rules import dangerous, hardline, machine, programs, read_only, remote, verbs
from core.policy.rules.wrappers import SCRIPT_FLAGS, WRAPPERS
from core.policy.rules.writers import WRITERS
from core.policy.shell.calls import Arg, Call, program_name

_MAX_GUESSES = 16
_MAX_WORDS = 256
_LONGEST_SCRIPT = 2000
_WITH_RULES = {
    program
    for rule in (*hardline.RULES, *dangerous.RULES, *remote.RULES, *machine.RULES)
    for line in rule.patterns.strip().splitlines()
    for program in line.split()[0].split("|")
}
_GIVEN_CODE = programs.SHELLS.union(programs.INTERPRETERS, programs.DATABASE_CLIENTS)
# Their operands are known to be files, patterns or text, and not verbs or commands.
TAKE_ONLY_DATA = _GIVEN_CODE.union(
    read_only.READERS,
    WRITERS,
    programs.WITHOUT_SUBCOMMANDS,
    programs.names("find printf test [ [[ last tldr info help whatis apropos local declare unset"),
    programs.names("ack ugrep ast-grep semgrep codespell"),
)
_START_OTHERS = {*WRAPPERS, *SCRIPT_FLAGS, "eval", "find", "xargs", "fd"}
_HANDLE_DATA = programs.DELETERS.union(WRITERS, programs.SENDERS, programs.DECODERS)
_NOTABLE = _WITH_RULES | _GIVEN_CODE | _START_OTHERS | _HANDLE_DATA


def tails(call: Call) -> list[list[Arg]]:
    """Each end of a call's arguments that may be a command. One word with spaces in it may be a script."""
    program, args = call.program, call.args
    if call.role in ("wrapper", "runner") or (program in TAKE_ONLY_DATA and not call.has_unknown_flag):
        return []
    is_known = program in verbs.WITH_ONE_VERB or program in verbs.TASK_RUNNERS or program in _WITH_RULES
    found = []
    # A wrapper that was understood has shown its command. With a flag that is not known, it may be another.
    is_open = call.has_unknown_flag or not (is_known or call.role)
    if call.role and not is_open:
        return []
    for index in range(1, len(args)):
        before, text = args[index - 1].text, args[index].text
        # In `npm run reboot` the last word is a task.
        is_task = index == len(args) - 1 and " " not in text and (is_known or before in ("run", "task"))
        is_open |= before == "--" or (before in ("exec", "run") and program not in verbs.WITH_ONE_VERB)
        if is_open and not is_task and before not in verbs.PROSE_FLAGS:
            flag, equals, value = text.partition("=")
            if text.startswith("--") and equals and " " in value and flag not in verbs.PROSE_FLAGS:
                found.append([Arg(value, args[index].known, taints=args[index].taints)])
            elif text.strip() and not text.startswith("-"):
                found.append(args[index : index + 1] if " " in text else args[index : index + _MAX_WORDS])
                if len(found) > _MAX_WORDS:
                    break
    return found


def likely_commands(call: Call) -> list[list[Arg]]:
    """The `tails` that name a program which the rules know."""
    likely = [tail for tail in tails(call) if _names_program(tail[0].text) and not _is_own_init(tail)]
    return likely[:_MAX_GUESSES]


def _names_program(text: str) -> bool:
    is_script = any(sign in text for sign in ";|&>")
    words = text.split() if is_script else [word for word in text.split() if "=" not in word][:1]
    return len(text) <= _LONGEST_SCRIPT and any(
        program_name(word) in _NOTABLE or word.startswith(">") for word in words
    )


def _is_own_init(tail: list[Arg]) -> bool:
    """Nearly every tool has an `init`. The system's takes a run level."""
    first, second, *_ = [*" ".join(arg.text for arg in tail[:2]).split(), ""]
    return first == "init" and len(second) != 1
