"""Batch inference on CPUs. `Fleet` sends rows to workers through Kafka, and `Model` answers them here."""

from ._errors import JobError, MillraceError
from ._fleet import Batch, Fleet, FleetOptions
from ._jobs import JobOptions, RowOptions
from ._model import Model, Stream
from ._records import Failure, Job, Logprob, Message, Result, Sample, Status, Timings, TopLogprob

__all__ = [
    "Batch",
    "Failure",
    "Fleet",
    "FleetOptions",
    "Job",
    "JobError",
    "JobOptions",
    "Logprob",
    "Message",
    "MillraceError",
    "Model",
    "Result",
    "RowOptions",
    "Sample",
    "Status",
    "Stream",
    "Timings",
    "TopLogprob",
]
