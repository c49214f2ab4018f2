"""Reasoning and the template's flags, through the engine, with a model that always says the same."""

import os
import re
import subprocess

import numpy as np
import pytest

from support import hf_folder

# Each token is followed by the next. A prompt ends in ">", in "<think>" or in "</think>".
SCRIPT = [">", "<think>", "Ċ", "h", "m", "</think>", "o", "k", "</s>"]
TEMPLATE = "{{ messages[0].content }}>{% if enable_thinking is false %}<think></think>{% endif %}"


@pytest.fixture(scope="module")
def generate(millrace, tmp_path_factory):
    """The layers add nothing, so the logits follow from the last token alone."""
    folder = tmp_path_factory.mktemp("reasoning") / "model"
    weights = {
        name: value * 0 + name.endswith("norm.weight") for name, value in hf_folder.write(folder).items()
    }
    tokenizer = hf_folder.make_tokenizer()
    tokenizer.add_tokens(["</think>"])
    ids = [tokenizer.token_to_id(token) for token in SCRIPT]
    places = np.arange(len(SCRIPT) - 1)
    weights["model.embed_tokens.weight"][ids[:-1], places] = 1
    weights["lm_head.weight"][ids[1:], places] = 1
    hf_folder.save_weights(folder, weights)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "chat_template.jinja").write_text(TEMPLATE)

    def run(*flags, tokens="20"):
        """The answer, the reasoning and the fingerprint."""
        environment = os.environ | {"MILLRACE_CACHE": str(folder.parent / "cache")}
        command = [millrace, "generate", "-m", folder, "-t", "1", "-n", tokens, "-p", "a>", *flags]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        thought = re.search("reasoning:\n(.*)", done.stderr)
        return (
            done.stdout.removesuffix("\n"),
            thought and thought[1],
            re.search(r"fingerprint (\w+)", done.stderr)[1],
        )

    return run


def test_a_chats_thought_is_parted_from_its_answer_and_a_prompts_is_not(generate):
    assert generate("--chat")[:2] == ("ok", "hm")
    assert generate("--chat", "--stop", "m", "--stop", "k")[:2] == ("o", "hm")
    assert generate()[:2] == ("<think>\nhm</think>ok", None)


def test_a_thought_that_is_cut_off_leaves_an_empty_answer(generate):
    assert generate("--chat", tokens="3")[:2] == ("", "h")


def test_the_templates_flags_reach_the_engine_and_its_fingerprint(generate, tmp_path):
    (tmp_path / "opens.jinja").write_text("{{ messages[0].content }}<think>{{ '\\n' }}")
    plain = generate("--chat")
    opened = generate("--chat", "--chat-template-file", tmp_path / "opens.jinja")
    direct = generate("--chat", "--chat-template-kwargs", '{"enable_thinking": false}')
    assert (opened[:2], direct[:2]) == (("ok", "hm"), ("ok", None))
    assert len({plain[2], opened[2], direct[2]}) == 3
