"""The HTML pages that ship with the program."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from gatescope.util.files import bundled

if TYPE_CHECKING:
    from jinja2 import Template


def page_template(folder: str, **filters: Callable[..., str]) -> Template:
    """The `page.html` in a folder of the resources. It escapes all that it is given."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(bundled("resources") / folder),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= filters
    return environment.get_template("page.html")
