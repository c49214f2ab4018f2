import os
import re
import subprocess

import pytest


def run(*command, **options):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run(command, text=True, timeout=60, **{**streams, **options})


@pytest.fixture(scope="module")
def commands(millrace):
    names = re.findall(r"^  (\w+)  ", run(millrace, "--help").stdout, re.MULTILINE)
    assert names
    return names


def test_version_goes_to_standard_output(millrace):
    done = run(millrace, "--version")
    assert done.returncode == 0
    assert re.fullmatch(r"millrace \d+\.\d+\.\d+\n", done.stdout)


def test_the_arm_build_is_the_same_program(millrace, millrace_aarch64):
    assert run(*millrace_aarch64, "--version").stdout == run(millrace, "--version").stdout


def test_no_command_is_wrong_usage(millrace):
    done = run(millrace)
    assert (done.returncode, done.stdout) == (2, "")
    assert "Usage: millrace COMMAND" in done.stderr


def test_a_mistyped_command_gets_a_suggestion(millrace):
    done = run(millrace, "tokenise")
    assert done.returncode == 2
    assert "did you mean tokenize?" in done.stderr


def test_each_commands_help_has_examples_and_names_no_flag_twice(millrace, commands):
    for command in commands:
        text = run(millrace, command, "--help", check=True).stdout
        assert text == run(millrace, "help", command).stdout
        assert "\nExamples:\n" in text, command
        flags = re.findall(r"^  (?:(-\w+), )?(--[\w-]+)", text, re.MULTILINE)
        names = [name for pair in flags for name in pair if name]
        assert len(names) == len(set(names)), command


def test_a_full_disk_is_an_error(millrace):
    with open("/dev/full", "w") as full:
        done = run(millrace, "--help", stdout=full)
    assert done.returncode == 1
    assert "cannot write to standard output: No space left on device" in done.stderr


def test_a_closed_standard_output_is_an_error(millrace):
    done = run("bash", "-c", '"$0" --version >&-', millrace)
    assert done.returncode == 1
    assert "cannot write to standard output" in done.stderr


def test_a_reader_that_left_ends_the_program_quietly(millrace):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        done = run(millrace, "--help", stdout=pipe)
    assert (done.returncode, done.stderr) == (1, "")


@pytest.mark.parametrize("command", [[], ["bench"]])
def test_a_stray_url_is_shown_without_its_query(millrace, command):
    done = subprocess.run(
        [millrace, *command, "https://host.invalid/m?sig=secret"], capture_output=True, text=True
    )
    assert done.returncode == 2
    assert '"https://host.invalid/m"' in done.stderr
    assert "secret" not in done.stderr
