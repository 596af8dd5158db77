"""A GGUF model loaded in llama.cpp: messages in, text out."""

import ctypes
import json
import operator
import re
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

import llama_cpp
from jinja2 import TemplateError
from llama_cpp.llama_chat_format import CHATML_CHAT_TEMPLATE, Jinja2ChatFormatter
from llama_cpp.llama_grammar import JSON_GBNF, json_schema_to_gbnf

from mdos.api import models

_BATCH = 128
"""Tokens of prompt read in one native call, which Ctrl-C has to wait for."""
_LEAST_REPLY = 256
_TEMPERATURE = 0.2
_SEED = 1
_CUT = "\ufdd0"
"""A Unicode non-character: marks where the tokenizer must start afresh."""

_log: deque[bytes] = deque(maxlen=20)
_keep_log = llama_cpp.llama_log_callback(lambda _level, text, _data: _log.append(text))


class Engine:
    """Keeps the last prompt's attention cache, so a longer conversation costs only its new end."""

    def __init__(self, path: Path, window: int, threads: int) -> None:
        llama_cpp.llama_log_set(_keep_log, None)
        with _loading(path):
            with closing(llama_cpp.Llama(str(path), vocab_only=True, verbose=False)) as header:
                facts = header.metadata
            trained = facts.get(f"{facts.get('general.architecture')}.context_length", window)
            self.window = min(window, int(trained))
            self._llama = llama_cpp.Llama(
                str(path),
                n_ctx=self.window,
                n_batch=_BATCH,
                n_threads=threads,
                n_threads_batch=threads,
                n_gpu_layers=-1,
                flash_attn=llama_cpp.llama_supports_gpu_offload(),  # slower on a CPU
                seed=_SEED,
                verbose=False,
            )
        self._vocabulary = llama_cpp.llama_model_get_vocab(self._llama.model)
        self._format = Jinja2ChatFormatter(
            facts.get("tokenizer.chat_template", CHATML_CHAT_TEMPLATE),
            eos_token=self._text([self._llama.token_eos()]),
            bos_token=self._text([self._llama.token_bos()]),
        )
        controls = (
            self._text([token])
            for token in range(self._llama.n_vocab())
            if llama_cpp.llama_vocab_is_control(self._vocabulary, token)
        )
        self._controls = re.compile("|".join(map(re.escape, filter(None, controls))) or _CUT)

    def answer(self, request: models.Request) -> models.Reply:
        """The reply as text. `request` has no tools."""
        prompt = self.tokens(request.messages)
        limit = min(request.max_tokens, self.window - len(prompt))
        if limit < min(request.max_tokens, _LEAST_REPLY):
            raise models.WindowExceeded(
                f"a prompt of {len(prompt)} tokens leaves no room for a reply "
                f"in the local model's window of {self.window}"
            )
        held = self._llama.input_ids[: self._llama.n_tokens].tolist()
        cached = sum(takewhile(bool, map(operator.eq, held, prompt)))
        grammar = self._grammar(request.schema) if request.schema else None
        output: list[int] = []
        ended = False
        try:
            for token in self._llama.generate(prompt, temp=_TEMPERATURE, grammar=grammar):
                if ended := llama_cpp.llama_vocab_is_eog(self._vocabulary, token):
                    break
                output.append(token)
                if len(output) >= limit:
                    break
        except RuntimeError as error:
            raise models.ProviderError(f"the local model failed: {_reason(error)}") from error
        usage = models.Usage(len(prompt), len(output) + ended, cached)
        return models.Reply(
            models.Message("assistant", self._text(output), truncated=not ended), usage
        )

    def tokens(self, messages: Sequence[models.Message]) -> list[int]:
        """The prompt. Only the chat template yields control tokens: in a message they stay text."""

        def cut(match: re.Match[str]) -> str:
            return match[0][0] + _CUT + match[0][1:]

        turns = [{"role": m.role, "content": self._controls.sub(cut, m.content)} for m in messages]
        tokens: list[int] = []
        for part in self._render(turns).split(_CUT):
            tokens += self._llama.tokenize(part.encode(errors="replace"), False, True)
        start = self._llama.token_bos()
        if llama_cpp.llama_vocab_get_add_bos(self._vocabulary) and tokens[:1] != [start]:
            tokens.insert(0, start)
        return tokens

    def close(self) -> None:
        self._llama.close()

    def _render(self, turns: list[dict[str, str]]) -> str:
        try:
            return str(self._format(messages=turns, enable_thinking=False).prompt)
        except (TemplateError, ValueError) as error:
            if [turn["role"] for turn in turns[:2]] != ["system", "user"]:
                raise models.ProviderError(f"the model's chat template failed: {error}") from error
        # Some templates have no system role.
        opening = {"role": "user", "content": f"{turns[0]['content']}\n\n{turns[1]['content']}"}
        return self._render([opening, *turns[2:]])

    def _grammar(self, schema: dict[str, Any]) -> Any:
        """Admits only `schema`; or any JSON object, where llama.cpp cannot express the schema."""
        try:
            # The library's strings admit raw line breaks, which JSON does not.
            rules = json_schema_to_gbnf(json.dumps(schema)).replace(r'[^"\\]', r'[^"\\\x00-\x1f]')
        except (AssertionError, AttributeError, LookupError, RecursionError, ValueError):
            rules = JSON_GBNF
        # Sampling with rules that do not parse would crash the process.
        if trial := llama_cpp.llama_sampler_init_grammar(self._vocabulary, rules.encode(), b"root"):
            llama_cpp.llama_sampler_free(trial)
        else:
            rules = JSON_GBNF
        return llama_cpp.LlamaGrammar.from_string(rules, verbose=False)

    def _text(self, tokens: list[int]) -> str:
        # The library's own detokenize() loses tokens of over 32 bytes, such as a deep indent.
        buffer, text = ctypes.create_string_buffer(1024), b""
        for token in (token for token in tokens if token >= 0):
            size = llama_cpp.llama_token_to_piece(self._vocabulary, token, buffer, 1024, 0, True)
            text += buffer.raw[:size]
        return text.decode(errors="replace")


@contextmanager
def _loading(path: Path) -> Iterator[None]:
    """Explains a failure, and passes on a Ctrl-C that lands in the log callback and is dropped."""
    dropped: list[BaseException | None] = []
    usual, sys.unraisablehook = sys.unraisablehook, lambda lost: dropped.append(lost.exc_value)
    try:
        yield
    except (ValueError, TemplateError) as error:
        raise models.ProviderError(
            f"could not load {path}: {_reason(error)}\n"
            "  fix: if the file is damaged, delete it; if memory is short, lower MDOS_LOCAL_WINDOW"
        ) from error
    finally:
        sys.unraisablehook = usual
    for interruption in dropped:
        if isinstance(interruption, KeyboardInterrupt):
            raise interruption


def _reason(error: Exception) -> str:
    """llama.cpp logs why it failed, and returns only that it did."""
    lines = (line.decode(errors="replace").strip() for line in _log)
    return next((line for line in lines if re.search("error|failed", line)), str(error))
