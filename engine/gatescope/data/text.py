"""Text as a model's steps: characters, bytes or the words of a vocabulary."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gatescope.data.columns import label_cells, special_column
from gatescope.data.dataset import Axes
from gatescope.data.fitting import reading
from gatescope.data.layout import Layout
from gatescope.data.limits import MAX_TEXT_BYTES, check_size
from gatescope.data.options import ImportOptions, flag
from gatescope.data.rows import SAMPLE_ROWS, read_text
from gatescope.data.source import EqualSequences, RawInput
from gatescope.data.tables import LABEL_NAME, find_columns, read_table
from gatescope.data.vocabulary import read_vocabulary
from gatescope.errors import DataError
from gatescope.layers import Array
from gatescope.util.text import counted, listed, quoted

_TABLES = (".csv", ".tsv")
_WORD = re.compile(r"\w+(?:'\w+)*|[^\w\s]")
_WORD_PART = re.compile(r"[^\W_]+|\S")
_SPECIAL = re.compile(r"|<.+>|\[.+\]")
_USUAL = {
    "pad_token": re.compile(r"|[<\[]pad(ding)?[>\]]", re.IGNORECASE),
    "unknown_token": re.compile(r"[<\[](unk|unknown|oov)[>\]]", re.IGNORECASE),
    "start_token": re.compile(r"[<\[](s|start|sos|bos|cls)[>\]]", re.IGNORECASE),
}
_LONGEST_WORD = 100  # WordPiece calls a longer one unknown
_NO_TOKEN = -1  # pads one-hot input with rows of zeros


@dataclass(frozen=True)
class TypedText:
    """Text that is given in place of a file."""

    text: str


@dataclass(eq=False)
class Tokenizer:
    """Turns text into one input's ids. One serves all the files of a folder."""

    layout: Layout
    options: ImportOptions
    unknown: Counter[str] = field(default_factory=Counter)  # met so far
    dropped: Counter[str] = field(default_factory=Counter)
    shortened: int = 0

    @cached_property
    def ids(self) -> dict[str, int]:
        """The vocabulary; empty where there is none."""
        if (path := self.options.vocabulary) is None:
            return {}
        with reading(path):
            return read_vocabulary(path, self.options)

    @property
    def _width(self) -> int:
        """More than 1 where the model takes one-hot rows."""
        return self.layout.features or 1

    @property
    def _count(self) -> int | None:
        """How many ids the model knows."""
        return self._width if self._width > 1 else self.layout.port.indices

    @cached_property
    def _ordinary(self) -> list[str]:
        return [token for token in self.ids if not _SPECIAL.fullmatch(token)]

    @cached_property
    def unit(self) -> str:
        unit = self.options.tokens
        if unit in ("words", "wordpieces") and not self.ids:
            raise DataError(f"--tokens {unit} needs the model's --vocabulary")
        if unit == "bytes" and self.ids:
            raise DataError("--tokens bytes takes no --vocabulary")
        if unit != "auto":
            return unit
        if any(token.startswith("##") and token.strip("#") for token in self.ids):
            return "wordpieces"
        if self.ids:
            return "characters" if all(len(t) == 1 for t in self._ordinary) else "words"
        if self._count in (128, 256):
            return "bytes"
        raise DataError(
            f"input '{self.layout.port.name}' does not say how text becomes its ids; give the "
            "model's --vocabulary, or choose characters or bytes with --tokens"
        )

    @cached_property
    def lowers(self) -> bool:
        if self.options.letter_case != "auto":
            return self.options.letter_case == "lower"
        return bool(self.ids) and all(token == token.lower() for token in self._ordinary)

    @cached_property
    def special(self) -> dict[str, int]:
        """The ids of padding, unknown, start and end, by their options' names, where there are."""
        found: dict[str, int] = {}
        for name in ("pad_token", "unknown_token", "start_token", "end_token"):
            if (given := getattr(self.options, name)) is None:
                usual = self._usual(name) if name in ("pad_token", "unknown_token") else None
                found |= {} if usual is None else {name: self.ids[usual]}
            elif given in self.ids or re.fullmatch(r"[0-9]{1,9}", given):
                found[name] = int(given) if given.isdecimal() else self.ids[given]
            else:
                raise DataError(f"{flag(name)} {quoted(given)} is no id, nor in the vocabulary")
        return {"pad_token": _NO_TOKEN if self._width > 1 else 0} | found

    def _usual(self, name: str) -> str | None:
        return next(filter(_USUAL[name].fullmatch, self.ids), None) if name in _USUAL else None

    @property
    def length(self) -> int | None:
        return self.options.text_length or self.layout.length

    def sequences(self, texts: Sequence[str], labels: Array | None = None) -> RawInput:
        """One sequence for each text, padded or cut to the model's length."""
        check_size((len(texts), self.length or 1, self._width))
        if not self.length and self.unit in ("bytes", "characters"):
            check_size((sum(map(len, texts)), self._width))
        encoded = [self._fitted(self._encoded(text)) for text in texts]
        check_size((sum(map(len, encoded)), self._width))
        blocks = [EqualSequences(self._values(ids)[None]) for ids in encoded]
        if labels is not None:
            blocks = [block.labelled(labels[k : k + 1]) for k, block in enumerate(blocks)]
        padding = self.special["pad_token"] if self._width == 1 else None
        return RawInput(blocks, padding=padding, is_text=True)

    def steps_of(self, text: str) -> tuple[Array, list[str]]:
        """One more text as [steps, features], and what was done to it alone."""
        own = copy(self)  # with the vocabulary, which is not read again
        own.unknown, own.dropped, own.shortened = Counter(), Counter(), 0
        own.options = replace(self.options, window=None, hop=None, whole_text=False)
        return own.sequences([text]).blocks[0].values[0], list(own.notes())

    def text_of(self, tokens: Sequence[str]) -> str:
        """Text that gives these tokens again, but for padding and other special ones."""
        if self.unit == "bytes":
            high = (re.sub("^<([0-9A-F]{2})>$", lambda m: chr(int(m[1], 16)), t) for t in tokens)
            return "".join(t for t in high if len(t) == 1).encode("latin-1").decode(errors="ignore")
        plain = [token for token in tokens if not _SPECIAL.fullmatch(token)]
        return "".join(plain) if self.unit == "characters" else " ".join(plain).replace(" ##", "")

    def _encoded(self, text: str) -> list[int]:
        text = text.lower() if self.lowers else text
        first = self.options.first_id or 0
        if self.unit == "bytes":
            ids = [first + byte for byte in text.encode(errors="replace")]
        elif not self.ids:
            ids = [first + ord(character) for character in text]
        else:
            ids = [self._id(token) for token in self._split(unicodedata.normalize("NFC", text))]
        if not ids:
            raise DataError(f"{quoted(text)} holds no tokens")
        start, end = (self.special.get(name) for name in ("start_token", "end_token"))
        return [number for number in (start, *ids, end) if number is not None]

    def _split(self, text: str) -> Iterator[str]:
        if self.unit == "characters":
            yield from text
        elif self.unit == "wordpieces":
            if self.lowers:  # BERT's uncased vocabularies have no accents either
                text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))
            for word in _WORD_PART.findall(text):
                yield from self._pieces(word)
        else:
            for chunk in text.replace("’", "'").split():
                for word in [chunk] if chunk in self.ids else _WORD.findall(chunk):
                    if word in self.ids or word[0].isalnum():
                        yield word
                    else:
                        self.dropped[word] += 1

    def _pieces(self, word: str) -> list[str]:
        """The longest pieces from the left, or the word itself if they do not cover it."""
        pieces, rest = list[str](), word
        while rest and len(word) <= _LONGEST_WORD:
            mark = "##" if pieces else ""
            size = next((n for n in range(len(rest), 0, -1) if mark + rest[:n] in self.ids), 0)
            if not size:
                break
            pieces.append(mark + rest[:size])
            rest = rest[size:]
        return [word] if rest else pieces

    def _id(self, token: str) -> int:
        if token in self.ids:
            return self.ids[token]
        if "unknown_token" not in self.special:
            raise DataError(
                f"{quoted(token)} is not in the vocabulary, which has no token for unknown ones; "
                "name one with --unknown-token"
            )
        self.unknown[token] += 1
        return self.special["unknown_token"]

    def _fitted(self, ids: list[int]) -> list[int]:
        """Padded, or cut at the side that is padded. Text that is cut into windows stays whole."""
        options, length = self.options, self.length or len(ids)
        at_start = options.pad_side == "start"
        if len(ids) <= length:
            padding = [self.special["pad_token"]] * (length - len(ids))
            return padding + ids if at_start else ids + padding
        if options.window or options.hop or (options.whole_text and not options.text_length):
            return ids
        self.shortened += 1
        if at_start:
            kept = int("start_token" in self.special)
            return ids[:kept] + ids[len(ids) - length + kept :]
        kept = int("end_token" in self.special)
        return ids[: length - kept] + ids[len(ids) - kept :]

    def _values(self, ids: list[int]) -> Array:
        if self._count and (top := max(ids)) >= self._count:
            raise DataError(
                f"{quoted(self.name(top))} has the id {top}, but the model knows only 0 to "
                f"{self._count - 1}; check --vocabulary and --tokens"
            )
        column = np.array(ids)[:, None]
        if self._width > 1:
            return np.asarray(column == np.arange(self._width), np.float32)
        return column.astype(np.float64) if self.layout.port.quantization else column

    @cached_property
    def _names(self) -> dict[int, str]:
        roles = {n: f"<{name.removesuffix('_token')}>" for name, n in self.special.items()}
        return roles | {number: token for token, number in self.ids.items() if token}

    def name(self, number: int) -> str:
        """The token that an id stands for."""
        code = number - (self.options.first_id or 0)
        if number in self._names or self.ids or not 0 <= code < 0x110000:
            return self._names.get(number, f"<{number}>")
        return f"<{code:02X}>" if self.unit == "bytes" and code > 127 else chr(code)

    def axes(self) -> Axes:
        names = tuple(map(self.name, range(self._width))) if self._width > 1 else ()
        return Axes(names, token_name=self.name, layout=self.layout, codec=self)

    def parameters(self) -> dict[str, Any]:
        """What firmware must repeat, by the options' names."""
        found: dict[str, Any] = {"tokens": self.unit}
        found["letter_case"] = "lower" if self.lowers else "keep"
        if self.length:
            found |= {"text_length": self.length, "pad_side": self.options.pad_side}
        if not self.ids:
            return found | self.special | {"first_id": self.options.first_id or 0}
        known = {number: token for token, number in self.ids.items()}
        count = min(max(known) + 1, self._count or 2 * len(known) + 256)
        return found | self.special | {"vocabulary": [known.get(k, "") for k in range(count)]}

    def notes(self) -> Iterator[str]:
        """What was done to all the text so far."""
        source = f" of {self.options.vocabulary.name}" if self.options.vocabulary else ""
        form = ", in lower case" * self.lowers + ", as one-hot rows" * (self._width > 1)
        yield f"The text is split into {self.unit}{source}{form}."
        if not self.ids and self.options.tokens == "auto":
            yield f"That was inferred from the model's {self._count} ids; see --tokens."
        if self.length:
            pad, side = self.special["pad_token"], self.options.pad_side
            filler = "zeros" if pad == _NO_TOKEN else f"id {pad}"
            yield f"Shorter texts are padded to {self.length} with {filler} at the {side}."
        if self.shortened:
            yield f"Cut {counted(self.shortened, 'longer text')} to {self.length} tokens."
        for what, met in (("Not in the vocabulary", self.unknown), ("Left out", self.dropped)):
            if met:
                commonest = listed((quoted(token) for token, _ in met.most_common()), 6)
                yield f"{what}: {commonest} ({counted(met.total(), 'token')})."
        if "start_token" not in self.special and (start := self._usual("start_token")):
            yield f"No text starts with the vocabulary's {quoted(start)}; see --start-token."


def takes_tokens(layout: Layout, options: ImportOptions) -> bool:
    return bool(layout.port.indices or options.vocabulary or options.tokens != "auto")


def is_prose(path: Path, layout: Layout, options: ImportOptions) -> bool:
    """Whether a text file holds language, and not a table of numbers such as ids."""
    if options.tokens != "auto":
        return True
    if not takes_tokens(layout, options):
        return False
    if path.suffix.lower() in _TABLES and not options.vocabulary:
        return False
    lines = _lines(read_text(path, options.encoding)[: 2**16])[:SAMPLE_ROWS]
    worded = [bool(re.search(r"[^\W\d_eE]", line)) for line in lines]
    return 2 * sum(worded) > len(worded)


def from_text(text: str, tokenizer: Tokenizer, whole: bool = False) -> RawInput:
    """A sequence for each line, or one for the whole text."""
    if len(text) > MAX_TEXT_BYTES:
        raise DataError(f"the limit for text is {MAX_TEXT_BYTES:,} characters")
    if not text.strip():
        raise DataError("there is no text")
    if tokenizer.options.whole_text:
        return tokenizer.sequences([text])
    return tokenizer.sequences([text.strip("\n")] if whole else _lines(text))


def read_prose(path: Path, tokenizer: Tokenizer, whole: bool) -> RawInput:
    """A text file, or a table with a text in each row and perhaps its label."""
    options = tokenizer.options
    if path.suffix.lower() not in _TABLES:
        return from_text(read_text(path, options.encoding), tokenizer, whole)
    table = read_table(path, options)
    label = special_column(table, options.label_column, LABEL_NAME)
    others = [column for column in range(len(table.names)) if column != label]
    chosen = find_columns(table.names, options.columns) or others
    if not chosen or len(options.columns) > 1:
        raise DataError("choose the one column that holds the text with --columns")
    column = max(chosen, key=lambda k: sum(map(len, table.text(k))))
    labels = None if label is None else np.array(label_cells(table, label))
    source = replace(tokenizer.sequences(table.text(column), labels), is_table=True)
    source.notes += [*table.notes, f"The text comes from column {table.title(column)}."]
    if label is not None:
        source.notes.append(f"Labels come from column {table.title(label)}.")
    return source


def _lines(text: str) -> list[str]:
    return [line for line in text.split("\n") if line.strip()]
