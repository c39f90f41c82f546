"""From version 1 to 2: a formula that was misread becomes the one that was fitted."""

from lossprior.export.saving.entry import Json


def from_version_1(prior: Json) -> None:
    """Rewrite the statement in place."""
