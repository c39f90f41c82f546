"""A DataTree that ArviZ 0.x also takes. That is the newest ArviZ on Python 3.11.

It wants an `InferenceData`, whose groups are datasets and are listed by a method.
"""

from typing import Any

import arviz
import xarray as xr


class _Group(xr.Dataset):
    __slots__ = ()

    def to_dataset(self, **_: Any) -> xr.Dataset:
        return xr.Dataset(self.data_vars, self.coords, self.attrs)

    dataset = ds = property(to_dataset)


class _Paths(tuple[str, ...]):
    def __call__(self) -> list[str]:
        return [path.removeprefix("/") for path in self[1:]]


@arviz.InferenceData.register
class Tree(xr.DataTree):
    """A tree whose groups, when read by name, are datasets."""

    __slots__ = ()

    @property
    def groups(self) -> _Paths:
        """The paths of the nodes; call it for the names of the groups."""
        return _Paths(super().groups)

    def __getitem__(self, key: str) -> Any:
        found = super().__getitem__(key)
        if not isinstance(found, xr.DataTree) or found.children:
            return found
        return _Group(found.data_vars, found.dataset.coords, found.attrs)

    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        return self[name] if isinstance(found, xr.DataTree) else found
