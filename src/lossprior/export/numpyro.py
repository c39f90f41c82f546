"""A prior as sites in the running NumPyro model."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import jax.scipy.special
import numpy as np
import numpyro
from numpyro.distributions import Categorical, Distribution, constraints, transforms

from lossprior.errors import ImproperError, InputError
from lossprior.export.program.arrays import Arrays
from lossprior.export.program.build import Finite, Program
from lossprior.export.program.precision import needs_double_precision


class _Jax(Arrays):
    modules = (jnp, jax.scipy.special, jax.scipy.linalg, jax.nn)

    def constant(self, values: Any) -> Any:
        array = np.asarray(values)
        return jnp.asarray(array.astype(jax.dtypes.canonicalize_dtype(array.dtype)))

    def by_group(self, terms: Any, codes: Any, count: int) -> Any:
        return jax.ops.segment_sum(terms, codes, count)

    def cholesky(self, matrix: Any) -> Any:
        return jnp.linalg.cholesky(matrix)


@lru_cache(maxsize=64)
def _compiled(program: Program, method: str, *outputs: Any) -> Callable[[Any], Any]:
    """Return a method of the program, on a last axis. NumPyro also calls models outside `jit`."""

    def on_last_axis(vectors: Any) -> Any:
        if vectors.ndim > 1:
            return jax.vmap(on_last_axis)(vectors)
        return getattr(program, method)(_Jax(), vectors, *outputs)

    function = jax.jit(on_last_axis)
    return lambda vectors: function(jnp.asarray(vectors, dtype=float))


class _Space(constraints.Constraint):
    event_dim = 1

    def __init__(self, program: Program) -> None:
        self.program = program
        self.latest: tuple[Any, Any] = (None, None)

    def __call__(self, values: Any) -> Any:
        if values is self.latest[1]:
            return jnp.isfinite(self.latest[0]).all(-1)
        return jnp.isfinite(_compiled(self.program, "backward")(values)).all(-1)

    def feasible_like(self, prototype: Any) -> Any:
        return jnp.broadcast_to(jnp.asarray(self.program.start), jnp.shape(prototype))

    def tree_flatten(self) -> Any:
        return (), ((), {"program": self.program, "latest": (None, None)})


class _Chart(transforms.Transform):
    domain = constraints.real_vector

    def __init__(self, space: _Space) -> None:
        self._space = space

    @property
    def codomain(self) -> _Space:
        return self._space

    def at(self, free: Any, output: Any) -> Any:
        return _compiled(self._space.program, "forward", output)(free)

    def __call__(self, free: Any) -> Any:
        # The density reads the free vector from here: rounded values would lose its tails.
        self._space.latest = free, self.at(free, self._space.program.chart.values)
        return self._space.latest[1]

    def _inverse(self, values: Any) -> Any:
        return _compiled(self._space.program, "backward")(values)

    def log_abs_det_jacobian(self, free: Any, values: Any, intermediates: Any = None) -> Any:
        return self.at(free, self._space.program.log_jacobian)

    def forward_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-1], len(self._space.program.start))

    def inverse_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-1], self._space.program.size)

    def tree_flatten(self) -> Any:
        return (self._space,), (("_space",), {})


transforms.biject_to.register(_Space)(_Chart)


class _NoDraws(ImproperError, NotImplementedError):
    """NumPyro takes the second kind of error as its cue to find a start in another way."""


class _Prior(Distribution):
    pytree_data_fields = ("_space",)

    def __init__(self, program: Program) -> None:
        self._space = _Space(program)
        super().__init__(event_shape=program.start.shape, validate_args=False)

    @property
    def support(self) -> _Space:
        return self._space

    def log_prob(self, value: Any) -> Any:
        program, (free, values) = self._space.program, self._space.latest
        if value is values:
            return _Chart(self._space).at(free, program.log_density)
        return _compiled(program, "log_density_at")(value)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        program = self._space.program
        if "improper" in program.facts:
            raise _NoDraws(program.facts["improper"])
        result = jax.ShapeDtypeStruct(self.shape(sample_shape), jnp.result_type(float))

        def draw(seeds: Any) -> Any:
            shape = (*seeds.shape[:-1], *result.shape)
            rng = np.random.default_rng(np.ravel(seeds))
            return program.draw(int(np.prod(shape[:-1])), rng).reshape(shape).astype(result.dtype)

        seeds = jax.random.bits(key, (4,), jnp.uint32)
        return jax.pure_callback(draw, result, seeds, vmap_method="expand_dims")


def variables(program: Program | Finite, prefix: str) -> dict[str, Any]:
    """Sample one vector site, and return its entries as named deterministic sites."""
    if isinstance(program, Finite):
        chosen = numpyro.sample(f"{prefix}candidate", Categorical(jnp.asarray(program.weights)))
        vector = jnp.asarray(program.candidates)[chosen]
        outputs: dict[str, Any] = {name: place for place, name in enumerate(program.names)}
    else:
        if jnp.result_type(float) == np.float32 and needs_double_precision(program):
            raise InputError(
                "This distribution is too narrow or too extreme for single precision, in which "
                "NUTS would return rounding error. Call numpyro.enable_x64() first."
            )
        vector, outputs = numpyro.sample(f"{prefix}lossprior", _Prior(program)), program.outputs
    return {n: numpyro.deterministic(prefix + n, vector[..., at]) for n, at in outputs.items()}
