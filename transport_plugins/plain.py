"""Prompts and outcomes as plain data, for other programs."""

from typing import Any

import msgspec

from core.prompts import Outcome, Prompt


def prompt_as_json(prompt: Prompt) -> dict[str, Any]:
    return {**msgspec.to_builtins(prompt), "digest": prompt.digest}


def outcome_as_json(outcome: Outcome) -> dict[str, Any]:
    return {**msgspec.to_builtins(outcome), "summary": outcome.summary}
