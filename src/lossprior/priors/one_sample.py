"""A prior for one sample from one family."""

from typing import Any


def match_loss(*arguments: Any) -> Any:
    raise NotImplementedError
