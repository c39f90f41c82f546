"""A prior as variables in the open PyMC model."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import sympy as sp
from pymc.logprob.transforms import Transform
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.replace import vectorize_graph
from pytensor.tensor.shape import specify_shape

from lossprior.errors import InputError
from lossprior.export.program.arrays import Arrays
from lossprior.export.program.build import Finite, Program
from lossprior.export.program.functions import Definition

_LONG = 20


class _Tensors(Arrays):
    modules = (pt, pt.linalg)

    def call(self, name: str, *arguments: Any, **options: Any) -> Any:
        name = {"Equality": "eq", "Unequality": "neq"}.get(name, name)
        if name == "logsumexp":  # PyTensor's own overflows unless a rewrite happens to find it.
            top = arguments[0].max(keepdims=True, **options)
            return pt.log(pt.exp(arguments[0] - top).sum(**options)) + top.sum(**options)
        if name == "log_add":
            return arguments[0] + pt.softplus(arguments[1] - arguments[0])
        return super().call(name, *arguments, **options)

    def call_defined(self, defined: Definition, values: list[Any]) -> Any:
        if not defined.n_terms and sp.count_ops(defined.body) < _LONG:
            return super().call_defined(defined, values)
        return _operation(defined, tuple(each.type for each in values))(*values)

    def constant(self, values: Any) -> Any:
        return pt.constant(np.asarray(values))

    def cholesky(self, matrix: Any) -> Any:
        return pt.linalg.cholesky(matrix)

    def by_group(self, terms: Any, codes: Any, count: int) -> Any:
        return pt.zeros(count, dtype="float64")[codes].inc(terms)

    def solve(self, triangle: Any, right: Any) -> Any:
        return pt.linalg.solve_triangular(triangle, right, lower=True, b_ndim=right.ndim)


@lru_cache(maxsize=256)
def _operation(defined: Definition, types: tuple[Any, ...]) -> OpFromGraph:
    """Return a long function as one node: PyTensor can take minutes to rewrite it in place."""
    inputs = [each() for each in types]
    return OpFromGraph(inputs, [Arrays.call_defined(_Tensors(), defined, inputs)])


def _on_last_axis(function: Callable[[Arrays, Any], Any], vectors: Any, size: int) -> Any:
    vectors = pt.as_tensor(vectors).astype("float64")
    if vectors.ndim == 1:
        return function(_Tensors(), specify_shape(vectors, [size]))
    one = pt.vector(shape=(size,), dtype="float64")
    return vectorize_graph(function(_Tensors(), one), {one: vectors})


class _Chart(Transform):
    name = "free"
    ndim_supp = 1

    def __init__(self, program: Program) -> None:
        self._program = program

    def _at(self, free: Any, output: Any) -> Any:
        program = self._program
        return _on_last_axis(lambda xp, z: program.forward(xp, z, output), free, program.size)

    def forward(self, value: Any, *_: Any) -> Any:
        return _on_last_axis(self._program.backward, value, len(self._program.start))

    def backward(self, value: Any, *_: Any) -> Any:
        return self._at(value, self._program.chart.values)

    def log_jac_det(self, value: Any, *_: Any) -> Any:
        return self._at(value, self._program.log_jacobian)


def variables(program: Program | Finite, prefix: str) -> dict[str, Any]:
    """Add one random vector to the model, and return its entries as named variables."""
    if pm.Model.get_context(error_if_none=False) is None:
        raise InputError("Call to_pymc inside a model: with pm.Model(): v = prior.to_pymc()")
    if isinstance(program, Finite):
        chosen = pm.Categorical(f"{prefix}candidate", program.weights)
        columns = zip(program.names, program.candidates.T, strict=True)
        return _named({name: pt.constant(each)[chosen] for name, each in columns}, prefix, chosen)

    def random(_: Any, rng: Any = None, size: Any = None) -> Any:
        shape = () if size is None else tuple(size)
        return program.draw(int(np.prod(shape)), rng).reshape(*shape, -1)

    vector = pm.CustomDist(
        f"{prefix}lossprior",
        program.start,
        logp=lambda value, _: _on_last_axis(program.log_density_at, value, len(program.start)),
        random=random,
        support_point=lambda rv, size, start: start,
        signature="(n)->(n)",
        dtype="float64",
        default_transform=_Chart(program),
    )
    return _named({name: vector[at] for name, at in program.outputs.items()}, prefix, vector)


def _named(values: dict[str, Any], prefix: str, source: Any) -> dict[str, Any]:
    """Add deterministics, under the nearest names that PyMC and its traces can hold."""
    taken, variables = {"chain", "draw", source.name.rpartition("::")[2]}, {}
    for name in sorted(values, key=lambda each: _usable(each) != each):
        usable = prefix + _usable(name)
        while usable in taken:
            usable += "_b"
        taken.add(usable)
        variables[name] = pm.Deterministic(usable, values[name])
    return {name: variables[name] for name in values}


def _usable(name: str) -> str:
    """PyMC refuses a slash, reads colons as nested models, and hides what ends in two _."""
    return re.sub(r"_{2,}$", "_", re.sub(r"/|:{2,}|^:|:$", "_", name))
