"""Numbers as people read them."""

from math import floor, isfinite, isnan, log10

_DIGITS = 4


def figure(value: float, spread: float = 0) -> str:
    """Return four significant digits, or as many more as it takes to show a narrow `spread`.

    Examples
    --------
    >>> figure(81.87934), figure(123456.7), figure(1e9 + 2.48414, spread=5), figure(float("nan"))
    ('81.88', '123457', '1000000002.48', '-')
    """
    if not isfinite(value) or value == 0:
        return "-" if isnan(value) else f"{value:g}"
    size, digits = floor(log10(abs(value))), _DIGITS
    if 0 < spread < abs(value):
        digits = min(15, max(digits, size - floor(log10(spread)) + 3))
    if size < 7:
        digits = max(digits, size + 1)
    return f"{value:#.{digits}g}".removesuffix(".")
