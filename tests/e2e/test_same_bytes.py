"""The same job gives the same bytes: on real weights, in any batch, on any threads, tier and CPU."""

import hashlib
import json
import os
import re
import subprocess

import pytest

from support.fleet import answers, as_lines, run

TOPICS = ["the sea", "Kafka", "bread", "Zürich", "東京", "prime numbers", "owls 🦉", "rain"]
SAMPLING = [{}, {"temperature": 0.8}, {"temperature": 1.1, "top_k": 40, "top_p": 0.9, "seed": 5}]
SAMPLING += [{"temperature": 0.7, "min_p": 0.05, "repetition_penalty": 1.2, "frequency_penalty": 0.4}]


def job(number):
    """Even ones are chats, which share the template's first page of KV."""
    topic = TOPICS[number // 8]
    chat = {"messages": [{"role": "user", "content": f"Say {number} things about {topic}."}]}
    given = {"prompt": f"{topic} is"} if number % 2 else chat
    return (
        {"id": f"j{number}", "max_tokens": 3 + number % 5, "logprobs": True}
        | given
        | SAMPLING[number % 7 % 4]
    )


JOBS = [job(number) for number in range(64)]
FEW = [JOBS[35], JOBS[51]]  # for what is slow: scalar kernels, and emulation

# Of all answers, on every host. If one changes, MR_ARITHMETIC_VERSION or the converter's version must too.
GOLDEN = {"q8_0": "7e4707377780fc3b", "q4_0": "4ee448b2b7b94ae6"}


@pytest.fixture(scope="module", params=GOLDEN)
def quant(request):
    return request.param


@pytest.fixture(scope="module")
def model(millrace, smollm_dir, quant):
    return run(millrace, "pull", "-m", smollm_dir, "--quant", quant).stdout.strip()


def answer(command, model, jobs, *flags, **environment):
    done = subprocess.run(
        [*command, "batch", "-", "-m", model, *flags],
        input=as_lines(jobs),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        env=os.environ | environment,
    )
    varying = ("timings", "cached_tokens")
    return {
        r["id"]: {key: value for key, value in r.items() if key not in varying} for r in answers(done.stdout)
    }


@pytest.fixture(scope="module")
def expected(millrace, model):
    return answer([millrace], model, JOBS, "-np", "64", "-t", "2")


def tiers_of(command, model):
    refusal = subprocess.run(
        [*command, "generate", "-m", model, "-p", "a", "--kernels", "?"], capture_output=True, text=True
    )
    assert refusal.returncode == 2
    return re.search(r"one of (.*)", refusal.stderr)[1].split(", ")


def test_answers_are_the_golden_ones(expected, quant):
    kept = [[r["text"], [entry["logprob"] for entry in r["logprobs"]]] for r in expected.values()]
    assert hashlib.sha256(json.dumps(kept).encode()).hexdigest()[:16] == GOLDEN[quant]


@pytest.mark.parametrize("flags", ["-np 1 -t 2", "-np 64 -t 1", "-np 7 -t 3 -b 19"])
def test_batches_and_threads_change_no_byte(millrace, model, expected, flags):
    assert answer([millrace], model, JOBS[::-1], *flags.split()) == expected


def test_every_tier_of_this_cpu_gives_the_same_bytes(millrace, model, expected):
    for tier in tiers_of([millrace], model):
        jobs = FEW if tier == "scalar" else JOBS[32:48]
        assert answer([millrace], model, jobs, "--kernels", tier) == {
            j["id"]: expected[j["id"]] for j in jobs
        }, tier


def test_the_arm_build_gives_the_same_bytes(millrace_aarch64, model, expected):
    assert answer(millrace_aarch64, model, FEW, QEMU_CPU="neoverse-n1") == {
        j["id"]: expected[j["id"]] for j in FEW
    }


@pytest.mark.parametrize("vector_bytes", [16, 32])
def test_a_core_with_sve_gives_the_same_bytes(millrace, millrace_aarch64, tiny_model, vector_bytes):
    jobs = [{"id": "a", "prompt": " abc def" * 10, "max_tokens": 3, "logprobs": True}]
    core = f"max,sve-default-vector-length={vector_bytes}"
    there = answer(millrace_aarch64, tiny_model, jobs, "--kernels", "sve", QEMU_CPU=core)
    assert there == answer([millrace], tiny_model, jobs)
