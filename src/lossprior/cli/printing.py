"""A command's answer, and its two printed forms: plain text and strict JSON."""

import json
import shutil
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Answer:
    """The same result as data for programs, and as blocks of text for people."""

    content: Mapping[str, Any]
    blocks: Sequence[str]

    def as_text(self) -> str:
        """Return the blocks, with an empty line between them."""
        return "\n\n".join(filter(None, self.blocks))

    def as_json(self, warnings: Sequence[str] = ()) -> str:
        """Return the content as one object, with null for what is not a finite number."""
        return json.dumps(_strict({**self.content, "warnings": warnings}), indent=2)


def _strict(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _strict(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strict, value))
    return None if isinstance(value, float) and not isfinite(value) else value


def printable(text: str) -> str:
    """Return text on one line, with the characters that could steer a terminal spelt out."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def aligned(rows: Iterable[Sequence[str]], n_labels: int = 1) -> str:
    """Return a table whose first columns are set to the left, and the rest to the right."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if j < n_labels else cell.rjust(width)
            for j, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )


def sentences(lines: Iterable[str]) -> str:
    """Return a paragraph for each line, folded to the terminal's width."""
    width = min(100, shutil.get_terminal_size((100, 24)).columns)
    folder = textwrap.TextWrapper(width, subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join(folder.fill(printable(line)) for line in lines)
