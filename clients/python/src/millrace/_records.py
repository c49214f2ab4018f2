"""The records of docs/records.md. They are plain dicts, so a later release's fields come through."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, TypedDict


class Message(TypedDict):
    role: str
    content: str


class JobFields(TypedDict, total=False):
    """All of a job but its name and its text."""

    chat_template_kwargs: Mapping[str, Any]
    max_tokens: int
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    presence_penalty: float
    frequency_penalty: float
    repetition_penalty: float
    seed: int
    stop: str | Sequence[str]
    ignore_eos: bool
    choices: Sequence[str]
    response_format: Mapping[str, Any]
    n: int
    logit_bias: Mapping[int, float] | Mapping[str, float]
    logprobs: bool
    top_logprobs: int
    prompt_logprobs: bool
    truncate: bool
    model: str
    deadline: int | str | datetime
    metadata: Mapping[str, Any]


class Job(JobFields, total=False):
    """It needs one of `prompt`, `messages` and `input`."""

    id: str | int
    prompt: str
    messages: Sequence[Message]
    input: str


class TopLogprob(TypedDict):
    token: str
    logprob: float
    bytes: list[int]


class Logprob(TopLogprob):
    top_logprobs: list[TopLogprob]


class Sample(TypedDict):
    text: str
    reasoning: str | None
    finish_reason: str
    completion_tokens: int
    logprobs: list[Logprob] | None


class Failure(TypedDict):
    code: str
    message: str


class Timings(TypedDict):
    queue_ms: float
    first_token_ms: float
    total_ms: float


class _WhereTheyApply(TypedDict, total=False):
    reasoning: str
    scores: dict[str, float]
    truncated_tokens: int
    logprobs: list[Logprob]
    prompt_logprobs: list[Logprob]
    samples: list[Sample]
    embedding: list[float]


class Result(_WhereTheyApply):
    id: str
    text: str | None
    finish_reason: str
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int
    error: Failure | None
    metadata: dict[str, Any] | None
    fingerprint: str
    timings: Timings


class Status(TypedDict):
    """What `millrace status BATCH --json` prints: see docs/batches.md."""

    batch: str
    state: str
    submitted: int
    answered: int
    failed: int
    cancelled: int
    pending: int
    redriven: int
    jobs_per_second: float
    seconds_left: int | None
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int
    core_hours: float
    fingerprints: dict[str, int]
    group: str | None
    submitted_at_ms: int
    last_result_at_ms: int | None
