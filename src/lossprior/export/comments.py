"""Users' text as comments in a generated program, where none of it can become code."""

import textwrap
from collections.abc import Iterable


def commented(marker: str, paragraphs: Iterable[str]) -> list[str]:
    """Return short lines of printable ASCII, each of which starts with the comment marker."""
    escaped = (each.encode("unicode_escape").decode("ascii") for each in paragraphs)
    wrapped = (textwrap.wrap(each, 96, subsequent_indent="  ") for each in escaped)
    return [f"{marker} {line}" for lines in wrapped for line in lines]
