"""The request and the decision, with the names and fields that Hermes Agent's plugins expect."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ApprovalDecision:
    request_id: str
    request_digest: str
    choice: str


@dataclass(frozen=True, kw_only=True)
class ApprovalRequest:
    schema_version: int = 1
    request_id: str
    digest: str
    command: str
    description: str
    pattern_key: str
    pattern_keys: tuple[str, ...]
    surface: str
    timeout_seconds: float
    allowed_choices: tuple[str, ...]

    def respond(self, choice: str) -> ApprovalDecision:
        return ApprovalDecision(self.request_id, self.digest, choice)
