"""What the server takes on, and how it refuses the rest."""

import enum
from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """Each is a flag of `onmt-serve`, and is explained there."""

    max_body_bytes: int = 4 << 20
    max_sentence_tokens: int = 512
    max_request_sentences: int = 256
    max_document_sentences: int = 10_000
    max_queued_sentences: int = 1024
    max_beam_width: int = 16
    max_batch_size: int = 64
    max_idle_seconds: int = 75  # Longer than a load balancer's usual 60, so that it closes first.
    batch_timeout_micros: int = 3000


class Code(enum.Enum):
    """Named as in gRPC. Each value has the HTTP status."""

    INVALID_ARGUMENT = 400, "invalid"
    FAILED_PRECONDITION = 400, "signature"
    UNAUTHENTICATED = 401, "token"
    PERMISSION_DENIED = 403, "key"
    NOT_FOUND = 404, "model"
    UNIMPLEMENTED = 405, "method"
    DEADLINE_EXCEEDED = 408, "slow"
    RESOURCE_EXHAUSTED = 413, "size"
    INTERNAL = 500, "fault"
    UNAVAILABLE = 503, "queue"


class Refusal(Exception):
    def __init__(self, message: str, code: Code = Code.INVALID_ARGUMENT) -> None:
        super().__init__(message)
        self.code = code
