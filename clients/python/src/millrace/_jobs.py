"""From rows and options to jobs. The fields' values are the engine's to check."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from . import _json
from ._errors import check_keywords
from ._records import JobFields, Message
from ._tables import Rows, each_row
from ._template import Row, Template, cell, compile_template, find_column

# A job with the field takes no default for any of its rivals, as in schemas/job_defaults.c.
RIVALS = {
    "max_completion_tokens": {"max_tokens"},
    "choices": {"response_format", "stop", "logprobs", "logit_bias", "ignore_eos", "n"},
    "response_format": {"choices", "stop", "ignore_eos"},
}


class HasSchema(Protocol):
    """A Pydantic model's class."""

    def model_json_schema(self) -> dict[str, Any]: ...


class JobOptions(JobFields, total=False):
    """A job's fields, and `json_schema`, which is short for a `response_format` with that schema."""

    json_schema: Mapping[str, Any] | HasSchema


class RowOptions(JobOptions, total=False):
    """How rows become jobs, and the fields for each job that lacks its own."""

    prompt_template: Template
    input_template: Template
    system: str
    id_column: str


def fields(options: Mapping[str, Any]) -> dict[str, Any]:
    """`options` are JobOptions."""
    check_keywords(options, JobOptions.__annotations__)
    given = _present(options)
    if (schema := given.pop("json_schema", None)) is not None:
        if "response_format" in given:
            raise TypeError("json_schema is short for a response_format: give one of them")
        if hasattr(schema, "model_json_schema"):
            schema = schema.model_json_schema()
        given["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
    return given


def chat(messages: str | Sequence[Message], system: str | None) -> list[Message]:
    first: list[Message] = [] if system is None else [{"role": "system", "content": system}]
    return (
        [*first, {"role": "user", "content": messages}] if isinstance(messages, str) else [*first, *messages]
    )


def encode_all(rows: Rows, options: Mapping[str, Any]) -> Iterator[bytes]:
    """Checks `options`, which are RowOptions, at once, and reads the rows as they are asked for."""
    check_keywords(options, RowOptions.__annotations__)
    rest = _present(options)
    make = _maker(
        *(rest.pop(name, None) for name in ("prompt_template", "input_template", "system", "id_column"))
    )
    defaults = fields(rest)
    return (_json.encode(_with_defaults(make(row), defaults)) for row in each_row(rows))


def trial(options: Mapping[str, Any]) -> bytes:
    """A job that is valid unless `options`, which are RowOptions, are not."""
    shared = fields({name: value for name, value in options.items() if name in JobOptions.__annotations__})
    if options.get("input_template") is not None:
        return _json.encode({"input": "a"} | shared)
    return _json.encode({"messages": chat("a", None)} | shared)


def _present(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _with_defaults(job: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    own = set(job).union(*(rivals for name, rivals in RIVALS.items() if name in job))
    return job | {name: value for name, value in defaults.items() if name not in own}


def _as_row(item: object, name: str) -> Row:
    """A string, or a missing one, is the cell `name`."""
    if isinstance(item, Mapping):
        if None in item:  # where csv.DictReader puts them
            raise ValueError(
                f"a row has more cells than its header: quote the one with a comma in {item!r:.200}"
            )
        return item
    if isinstance(item, str) or _json.is_missing(item):
        return {name: item}
    raise TypeError(f"a row must be a dict or a string, not a {type(item).__name__}")


def _as_job(item: object) -> dict[str, Any]:
    return {name: value for name, value in _as_row(item, "prompt").items() if not _json.is_missing(value)}


def _maker(
    prompt: Template | None, to_embed: Template | None, system: str | None, id_column: str | None
) -> Callable[[Any], dict[str, Any]]:
    if prompt is not None and to_embed is not None:
        raise TypeError("give prompt_template to generate, or input_template to embed, but not both")
    if system is not None and prompt is None:
        raise TypeError("system needs a prompt_template: without one, each row is a whole job")
    template = to_embed if prompt is None else prompt
    if template is None:
        if id_column is not None:
            raise TypeError("id_column needs a template: without one, each row is a whole job, with its id")
        return _as_job
    render = compile_template(template)

    def make(item: object) -> dict[str, Any]:
        row = _as_row(item, "text")
        column = id_column or find_column(tuple(row), "id")
        text = render(row)
        job: dict[str, Any] = {"input": text} if prompt is None else {"messages": chat(text, system)}
        return {"id": _json.cell_text(cell(row, column))} | job if column else job

    return make
