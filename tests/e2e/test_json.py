"""Answers in JSON, against Python's jsonschema, on schemas that Pydantic writes."""

import json
import subprocess

import json_answers


def answer(millrace, model, jobs, status=0):
    lines = "".join(json.dumps(job) + "\n" for job in jobs)
    done = subprocess.run([millrace, "batch", "-", "-m", model], input=lines.encode(), capture_output=True)
    assert done.returncode == status, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_real_models_answers_match_their_schemas(millrace, smollm):
    jobs = json_answers.make_jobs(2 * len(json_answers.SCHEMAS), 48)
    results = answer(millrace, smollm, jobs)
    whole = [pair for pair in zip(jobs, results, strict=True) if pair[1]["finish_reason"] == "stop"]
    assert len(whole) >= len(jobs) // 2
    assert [fault for pair in whole if (fault := json_answers.find_fault(*pair))] == []


def test_a_keyword_that_cannot_be_enforced_fails_only_its_job(millrace, tiny_model):
    jobs = [
        {"prompt": " a", "response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}
        for schema in ({"type": "string", "pattern": "a+"}, {"type": "boolean"})
    ]
    refused, answered = answer(millrace, tiny_model, jobs, status=3)
    assert "pattern cannot be enforced" in refused["error"]["message"]
    assert isinstance(json.loads(answered["text"]), bool)
