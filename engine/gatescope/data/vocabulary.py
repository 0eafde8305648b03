"""Vocabulary files: the id of each token."""

import json
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gatescope.data.foreign import refuse_foreign
from gatescope.data.options import ImportOptions
from gatescope.data.rows import read_text, split_rows
from gatescope.errors import DataError
from gatescope.util.text import quoted

_ID_NAME = re.compile(r"(token[ _]?)?(id|index|idx)", re.IGNORECASE)
_TOKEN_NAME = re.compile(r"token|word|char|character|symbol", re.IGNORECASE)
_ID = re.compile(r"([0-9]{1,9})(\.0+)?")
_NUMBER_BESIDE_TOKEN = re.compile(
    r".[\t,;| ]\"?-?[0-9.]+\"?[\t,;| ]*$|^\"?[0-9.]+\"?[\t,;| ]+[^\t,;| ]"
)
#: The keys under which Keras, Hugging Face and common scripts keep the tokens.
_HOLDERS = ("config", "model", "word_index", "vocab", "vocabulary", "stoi", "itos", "chars")

Pairs = Iterable[tuple[str, int]]


def read_vocabulary(path: Path, options: ImportOptions) -> dict[str, int]:
    is_json = path.suffix.lower() == ".json"
    if not is_json:
        refuse_foreign(path)
    text = read_text(path, options.encoding)
    pairs = _from_json(text) if is_json else _from_lines(text, path.suffix.lower() == ".csv")
    ids: dict[str, int] = {}
    for token, number in pairs:
        token, number = unicodedata.normalize("NFC", token), number + (options.first_id or 0)
        if ids.setdefault(token, number) != number and token:
            raise DataError(f"it lists {quoted(token)} twice, as {ids[token]} and as {number}")
    if not any(ids):
        raise DataError("it holds no tokens")
    return ids


def _from_json(text: str) -> Pairs:
    try:
        content = _held(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise DataError(f"this is not valid JSON ({error})") from error
    if isinstance(content, list | str) and all(isinstance(token, str) for token in content):
        return ((token, number) for number, token in enumerate(content))
    if isinstance(content, dict):
        entries = [(key, str(value)) for key, value in content.items()]
        if all(_ID.fullmatch(value) for _, value in entries):
            return ((token, _id(value)) for token, value in entries)
        if all(_ID.fullmatch(key) and isinstance(content[key], str) for key in content):
            return ((token, _id(key)) for key, token in entries)
    raise DataError('it must hold a list of tokens, or their ids as in {"the": 1}')


def _held(content: Any) -> Any:
    """The tokens within a tokenizer's saved settings."""
    if not isinstance(content, dict):
        return content
    if content.get("type") in ("BPE", "Unigram"):
        raise DataError(
            f"this is a {content['type']} tokenizer, which is not reproduced; save the ids that "
            "it gives as .npy"
        )
    for key in _HOLDERS:
        inner = content.get(key)
        if key == "word_index" and isinstance(inner, str):  # Keras nests JSON as text
            most = content.get("num_words")
            words = json.loads(inner)
            if isinstance(most, int) and isinstance(words, dict):
                return dict(list(words.items())[: most - 1])
            return words
        if isinstance(inner, dict | list) or (key == "chars" and isinstance(inner, str)):
            return _held(inner)
    return content


def _from_lines(text: str, is_csv: bool) -> Pairs:
    """A token on each line, whose place is its id; or a table of tokens and ids."""
    lines = text.rstrip("\n").split("\n")
    filled = [line for line in lines if line.strip(" \t,;")]
    heads = (re.split(r'[\t,;|" ]+', line.strip(' \t,;"')) for line in filled[:5])
    has_header = any(len(cells) > 1 and any(map(_ID_NAME.fullmatch, cells)) for cells in heads)
    if has_header or 2 * sum(bool(_NUMBER_BESIDE_TOKEN.search(line)) for line in filled) > len(
        filled
    ):
        return _from_table(text)
    tokens = [line.strip(" \t") or line[:1] for line in lines]  # a space is a token too
    if is_csv:
        tokens = [re.sub(r'^"(.+)"$', lambda m: m[1].replace('""', '"'), t) for t in tokens]
        tokens = tokens[bool(_TOKEN_NAME.fullmatch(tokens[0])) :]
    if blank := next((k for k, token in enumerate(tokens) if k and not token), None):
        raise DataError(
            f"line {blank + 1} is empty, and it is not clear whether it takes an id; remove it, "
            "or give each token's id beside it"
        )
    return ((token, number) for number, token in enumerate(tokens))


def _from_table(text: str) -> Pairs:
    # Tokens may be quotes and separators, so a line of one token and one id is split plainly.
    lines = [line for line in text.split("\n") if line.strip()]
    plain = [re.fullmatch(r"(\S+| )[\t ]([0-9]{1,9})", line) for line in lines]
    if all(plain):
        return _distinct([(match[1], int(match[2])) for match in plain if match])
    rows = split_rows(text, ImportOptions()).rows
    header = next((row for row in rows[:20] if any(map(_ID_NAME.fullmatch, row.cells))), None)
    if header and not any(map(_ID.fullmatch, header.cells)):
        ids = next(k for k, name in enumerate(header.cells) if _ID_NAME.fullmatch(name))
        named = (k for k, name in enumerate(header.cells) if _TOKEN_NAME.fullmatch(name))
        tokens = next(named, int(ids == 0))
        rows = [row for row in rows if row.line > header.line]
    else:
        ids = int(sum(bool(_ID.fullmatch(row.cells[0])) for row in rows) < len(rows) / 2)
        tokens = 1 - ids
    pairs = []
    for line, cells in rows:
        cells = [*cells, *[""] * max(ids, tokens)]
        if not _ID.fullmatch(cells[ids]):
            raise DataError(f"line {line}: {quoted(cells[ids])} is not a token's id")
        pairs.append((cells[tokens] or " ", _id(cells[ids])))
    return _distinct(pairs)


def _id(text: str) -> int:
    return int(text.partition(".")[0])


def _distinct(pairs: list[tuple[str, int]]) -> Pairs:
    numbers = [number for _, number in pairs]
    if len(set(numbers)) < len(numbers) or max(numbers, default=0) > 2 * len(numbers) + 256:
        raise DataError(
            "its numbers repeat or lie far apart, so they look like counts and not like ids; "
            "give the tokens alone, one on each line, in the order of their ids"
        )
    return pairs
