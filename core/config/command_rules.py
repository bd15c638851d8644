"""The entries of `approvals.deny` and `approvals.ask`: globs, or rules pasted from another agent."""

import re

from core.config.errors import quoted

# Claude Code writes `Bash(git push:*)`. Cursor and Gemini CLI name the start of a command: `Shell(git)`.
_PREFIX_TOOLS = ("Shell", "ShellTool", "run_shell_command")
_SHELL_TOOLS = ("Bash", "PowerShell", *_PREFIX_TOOLS)
_TOOL_RULE = re.compile(r"([A-Z][a-z]\w*|run_shell_command)\((.*)\),?", re.DOTALL)
_OTHER_TOOL = re.compile(r"Read|Edit|Write|MultiEdit|NotebookEdit|Grep|Glob|WebFetch|WebSearch|mcp__\S+")
# A rule that is copied from a page may bring curly quotes around it, or a shell's prompt before it.
_PASTED = re.compile(r"([\u2018-\u201f])?(?:\$ +)?(?P<rule>.*?)(?(1)[\u2018-\u201f]?)", re.DOTALL)
# A word processor makes this of either one hyphen or two.
_LONG_DASH = re.compile(r"(?<=\s)[\u2013\u2014](?=\S)")


def globs_of(rule: str) -> list[str]:
    """The globs that an entry stands for. `Bash(make ship:*)` gives `make ship:*` and `make ship *`."""
    if (rule := _as_typed(rule)) in _SHELL_TOOLS:
        return ["*"]
    tool, glob = _split(rule)
    # In `npm run deploy:*`, the ending may be a glob's or mean "with any arguments", so it counts as both.
    if glob.endswith(":*") or tool in _PREFIX_TOOLS:
        return [glob, f"{glob.removesuffix(':*')} *"]
    return [glob]


def problem_with(rule: str) -> str:
    """Why an entry could never apply, and the fix. Empty if it can."""
    if found := _LONG_DASH.search(rule):
        return f"{quoted(rule)} would match nothing, because of its `{found[0]}`. Type `-` or `--` instead."
    tool, _ = _split(rule := _as_typed(rule))
    if tool in ("", *_SHELL_TOOLS) and not _OTHER_TOOL.fullmatch(rule):
        return ""
    return (
        f"{quoted(rule)} is a rule for a tool, but this list holds only commands, such as `git push *`. "
        "Remove it here, and keep it in the settings of the agent that it was written for."
    )


def _as_typed(rule: str) -> str:
    return found["rule"] if (found := _PASTED.fullmatch(rule)) else rule


def _split(rule: str) -> tuple[str, str]:
    """The tool that a rule names, if any, and the rest."""
    found = _TOOL_RULE.fullmatch(rule.strip())
    return (found[1], found[2].strip() or "*") if found else ("", rule)
