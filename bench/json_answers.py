"""Check answers in JSON on real weights against Python's jsonschema, and time them beside free text.

Most of the schemas are Pydantic's own. To be timed, each job runs again with no schema, for as many tokens.
"""

import argparse
import datetime
import enum
import json
import os
import statistics
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Annotated, Any, Literal

import jsonschema
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from compare import ROOT, positive, say
from small_models import output_of

Json = dict[str, Any]
Word = Annotated[str, Field(max_length=24)]


class Mood(enum.Enum):
    GLAD = "positive"
    SAD = "negative"
    MIXED = "très mitigé"


class Person(BaseModel):
    model_config = ConfigDict(extra="forbid")
    name: Word
    age: int = Field(ge=0, le=120)


class Verdict(BaseModel):
    mood: Mood
    confidence: float = Field(gt=0, le=1)


class Address(BaseModel):
    street: Word
    city: Word
    postcode: Annotated[str, Field(min_length=5, max_length=5)] | None = None


class Customer(BaseModel):
    person: Person
    home: Address | None
    is_member: bool = False


class Line(BaseModel):
    item: Word
    quantity: int = Field(gt=0, lt=100)
    price: float


class Invoice(BaseModel):
    issued: datetime.date
    lines: list[Line] = Field(min_length=1, max_length=2)


class Event(BaseModel):
    id: uuid.UUID
    at: datetime.datetime


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    tricks: list[Word] = Field(max_length=2)


class Owner(BaseModel):
    pet: Cat | Dog = Field(discriminator="kind")


class Chain(BaseModel):
    step: Word
    then: "Chain | None" = None


class Weather(BaseModel):
    celsius: int = Field(ge=-40, le=-3)
    where: tuple[Word, float, bool]


class Tagged(BaseModel):
    model_config = ConfigDict(extra="allow")
    title: Word


class Foreign(BaseModel):
    city: Word = Field(alias="都市")
    quoted: Literal['say "hi"', "back\\slash", 1, 12, None] = Field(alias='a "b"')


class Entity(BaseModel):
    text: Word
    label: Literal["person", "place", "organisation"]


TYPES: dict[str, Any] = {
    "a person": Person,
    "the mood of a film review": Verdict,
    "an address": Address,
    "a customer": Customer,
    "an invoice": Invoice,
    "a logged event": Event,
    "a pet": Owner,
    "the steps to make tea": Chain,
    "the weather in winter": Weather,
    "a book's title": Tagged,
    "a Japanese city": Foreign,
    "the names in a news story": Annotated[list[Entity], Field(max_length=3)],
    "three colours": Annotated[list[Word], Field(min_length=3, max_length=3)],
    "counts of two fruits": dict[str, int],
    "a small matrix": Annotated[list[Annotated[list[int], Field(max_length=3)]], Field(max_length=3)],
    "a year, or a word for it": Annotated[int, Field(ge=1900, le=2100)] | Word | None,
    "a proverb": Annotated[str, Field(min_length=20, max_length=80)],
}
SCHEMAS: dict[str, Json] = {topic: TypeAdapter(kind).json_schema() for topic, kind in TYPES.items()} | {
    "a planet": {"type": "object"},
    "a short poem": {"type": "object", "properties": {"poem": {"type": "string"}}, "required": ["poem"]},
    "a price and its currency": {
        "type": "object",
        "properties": {
            "price": {"type": ["number", "null"], "minimum": 0.5},
            "currency": {"enum": ["€", "$", "¥"]},
        },
        "required": ["price", "currency"],
        "additionalProperties": False,
    },
}


def make_jobs(count: int, max_tokens: int) -> list[Json]:
    topics = list(SCHEMAS)
    return [
        {
            "messages": [{"role": "user", "content": f"Make up {topic}. Answer in short JSON."}],
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "a", "schema": SCHEMAS[topic]},
            },
            "max_tokens": max_tokens,
            "temperature": 0.8,
            "seed": seed,
        }
        for seed, topic in enumerate(topics[i % len(topics)] for i in range(count))
    ]


def find_fault(job: Json, result: Json) -> str | None:
    """For an answer that was not cut off."""
    schema = job["response_format"]["json_schema"]["schema"]
    try:
        jsonschema.validate(json.loads(result["text"]), schema, format_checker=jsonschema.FormatChecker())
    except (ValueError, jsonschema.ValidationError) as error:
        return f"{result['text']!r}: {error}"
    return None


def answer(args: argparse.Namespace, jobs: list[Json]) -> tuple[list[Json], float]:
    """With the seconds that the children computed for. Drafts would favour one side, so there are none."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "jobs.jsonl")
        source.write_text("".join(json.dumps(job) + "\n" for job in jobs))
        before = os.times()
        lines = output_of(args.millrace, "batch", source, "-m", args.model, "--no-speculation")
        after = os.times()
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return [json.loads(line) for line in lines.split("\n") if line], seconds


def validate(args: argparse.Namespace) -> None:
    jobs = make_jobs(args.jobs or 1100, 256)
    results, _ = answer(args, jobs)
    whole = [pair for pair in zip(jobs, results, strict=True) if pair[1]["finish_reason"] == "stop"]
    faults = [fault for pair in whole if (fault := find_fault(*pair))]
    n_tokens = sum(result["completion_tokens"] for result in results)
    n_distinct = len({result["text"] for result in results})
    print(f"{len(SCHEMAS)} schemas, {len(jobs)} answers, {n_distinct} distinct, {n_tokens} tokens")
    print(f"{len(whole) - len(faults)} valid, {len(faults)} invalid, {len(jobs) - len(whole)} cut off")
    for i, topic in enumerate(SCHEMAS):
        if n_cut := sum(result["finish_reason"] != "stop" for result in results[i :: len(SCHEMAS)]):
            print(f"  {n_cut} of {topic}")
    sys.exit("\n".join(faults) or None)


def measure_speed(args: argparse.Namespace) -> None:
    bound = make_jobs(args.jobs or 100, 48)
    results, _ = answer(args, bound)
    free = [
        {**job, "response_format": None, "max_tokens": result["completion_tokens"], "ignore_eos": True}
        for job, result in zip(bound, results, strict=True)
    ]
    ratios = []
    for _ in range(args.repeats):
        seconds = [answer(args, jobs)[1] for jobs in (bound, free)]
        say(f"with schemas {seconds[0]:.2f} s, free {seconds[1]:.2f} s")
        ratios.append(seconds[0] / seconds[1])
    median = statistics.median(ratios)
    print(f"CPU time with schemas ÷ free: {median:.3f} ({min(ratios):.3f} to {max(ratios):.3f})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="bench/json", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("what", choices=["validate", "speed"])
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="(default: %(default)s)")
    add("--jobs", type=positive, help="(default: 1100 to validate, and 100 in each timed run)")
    add("--repeats", type=positive, default=9, help="pairs of timed runs (default: %(default)s)")
    add("--millrace", type=Path, default=ROOT / "build/millrace", help="the binary")
    arguments = parser.parse_args()
    (validate if arguments.what == "validate" else measure_speed)(arguments)
