"""Python's Jinja, set up as Hugging Face's apply_chat_template sets it up, and chats to render with it."""

import json
import random
from datetime import datetime
from pathlib import Path

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from support.vocab import tokenize_jobs, write_vocabulary

CONTENTS = [
    "Hello",
    "  two\n\nlines \t",
    "",
    "Größe ΟΔΟΣ 世界🙂",
    'it\'s "x" \\ <b>&\x01\xa0',
    "<t>\nwhy\n</t>\n\nso",
]


def raise_exception(message):
    raise jinja2.TemplateError(message)


def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


JINJA = ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
)
JINJA.filters["tojson"] = tojson
JINJA.globals.update(raise_exception=raise_exception, strftime_now=datetime(2024, 7, 26).strftime)
JINJA.globals.update(
    add_generation_prompt=True, tools=None, documents=None, bos_token="<s>", eos_token="</s>"
)


def render_in_python(template, messages, **kwargs):
    """None where it fails."""
    try:
        return template.render(messages=messages, **kwargs)
    except (jinja2.TemplateError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return None


def conversations(count):
    rng = random.Random(1)
    for _ in range(count):
        roles = ["system"] * rng.randint(0, 1) + (["user", "assistant"] * 3)[: rng.randint(1, 5)]
        if rng.random() < 0.3:
            roles[rng.randrange(len(roles))] = rng.choice(["tool", "user", "system", "critic"])
        yield [{"role": role, "content": rng.choice(CONTENTS)} for role in roles]


class Renderer:
    """millrace's rendering, read back from a vocabulary of bytes, whose ids spell the text."""

    def __init__(self, millrace, folder: Path):
        tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "aa"]
        self.tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, [("a", "a")]))
        self.tokenizer.decoder = decoders.ByteLevel()
        self.tokenizer.add_special_tokens(["<s>", "</s>"])
        self.millrace, self.path = millrace, folder / "bytes.gguf"

    def model(self, source):
        return write_vocabulary(self.path, self.tokenizer, "gpt-2", source, bos="<s>", eos="</s>")

    def jobs(self, source, jobs, *flags):
        """None where it fails."""
        results = tokenize_jobs(self.millrace, self.model(source), jobs, *flags)
        return [
            None if ids is None else self.tokenizer.decode(ids, skip_special_tokens=False) for ids in results
        ]

    def __call__(self, source, chats, *flags, **kwargs):
        more = {"chat_template_kwargs": kwargs} if kwargs else {}
        return self.jobs(source, [{"messages": chat} | more for chat in chats], *flags)
