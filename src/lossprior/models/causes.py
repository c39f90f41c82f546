"""Which of several competing causes each failure came from."""

from typing import Any

import numpy as np

from lossprior.beliefs.records import MASKED
from lossprior.errors import InputError
from lossprior.messages import Argument, Call, Keyword, Place
from lossprior.numerics.arrays import Floats, Mask

NEEDS_COMPETING = Argument("cause") + " is for a family of " + Call("lp.competing") + " causes."


def read_causes(
    given: Any, labels: tuple[str, ...], low: Floats, high: Floats, present: Mask
) -> Floats:
    """Return each row's place among the labels, or `MASKED` where the cause is missing.

    Case does not matter, and a running unit may have any other label, such as "Suspended".
    """
    import pandas as pd

    if not labels:
        raise InputError(NEEDS_COMPETING)
    values = np.asarray(given, dtype=object)
    if values.shape not in ((), low.shape):
        raise InputError(f"cause has {values.size} values, but the data have {len(low)} rows.")
    values = np.broadcast_to(values, low.shape)
    codes, distinct = pd.factorize(values)
    places = {label.casefold(): k for k, label in enumerate(labels)} | {"": MASKED}
    places |= {label: k for k, label in enumerate(labels)}
    texts = (str(each).strip() for each in distinct)
    found = [places.get(each, places.get(each.casefold(), np.nan)) for each in texts]
    causes = np.array([*found, MASKED], dtype=np.float64)[codes]
    for wrong, fault in (
        (
            np.isnan(causes) & (high < np.inf),
            f"but the causes are {', '.join(labels)}. Leave an unknown one missing, and mark "
            "running units with " + Keyword("censored") + " or " + Keyword("event") + ".",
        ),
        ((causes >= 0) & (low < high), "but only a failure at a known time can name its cause."),
    ):
        if (wrong := wrong & present).any():
            at = int(wrong.argmax())
            raise InputError(
                "The cause at " + Place("position", [at]) + f" is {values[at]!r}, " + fault
            )
    return np.nan_to_num(causes, nan=MASKED)
