"""Tooltips for the terms in plots and tables, from the manual's glossary."""

import re
from functools import cache

from gatescope.util.files import bundled


def meaning_of(title: str) -> str:
    """What the longest term in a title means; "" if it holds none."""
    meanings, words = _meanings(), f" {title.lower().replace(',', '')} "
    found = (term for term in meanings if f" {term.lower()} " in words)
    term = max(found, key=lambda term: (title.endswith(term), len(term)), default=None)
    return f"{term}: {meanings[term]}" if term else ""


@cache
def _meanings() -> dict[str, str]:
    page = (bundled("docs") / "glossary.md").read_text(encoding="utf-8")
    plain = re.sub(r"\]\(.*?\)|[\[*`]", "", page)
    return {
        term: meaning
        for terms, meaning in re.findall(r"^\| (.+?) \| (.+) \|$", plain, re.MULTILINE)
        for term in re.split(r"[;,] ", terms)
        if len(term) > 1 and term != "Term"
    }
