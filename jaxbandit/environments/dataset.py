"""What environments made of rows share: they read their data once, walk through it, and set half aside for tuning."""

import copy
import dataclasses
from collections.abc import Iterable
from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandit.environments.base import Environment
from jaxbandit.settings import Data, InputError, is_built_in, require_known

Sample = Literal["shuffle", "bootstrap", "in-order"]
SHUFFLE_STEPS = 32  # each leaves a row in place with probability 1/2


def derived(default: Any = None) -> Any:
    """A field that `load` fills."""
    return dataclasses.field(init=False, default=default, repr=False)


class Dataset(Environment):
    """Rows that all trials share. A subclass has a setting `sample`, implements `load`, and draws with `row`."""

    unit: ClassVar[str] = "rows"
    _: dataclasses.KW_ONLY
    matrix: Data = derived()  # [rows, dim] the contexts
    subset: Data = derived()  # the rows in use, if not all
    schema: Data = derived()  # a digest of the encoding, if there is one

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(self.load())

    def load(self) -> dict[str, Any]:
        """Read the data, and return the derived fields, `matrix` among them."""
        raise NotImplementedError

    def replace(self, **changes: Any) -> Self:
        """Return a copy with other settings. If they do not change what is read, the two share their rows."""
        for name in changes:
            require_known("setting", name, self.defaults())
        other = copy.copy(self)
        vars(other).update(changes)
        if other.reads_as(self, changes):
            Environment.__post_init__(other)
        else:
            other.__post_init__()
        return other

    def reads_as(self, other: Self, changed: Iterable[str]) -> bool:
        return set(changed) <= {"sample", *Environment.defaults()}

    def bare(self) -> Self:
        if not is_built_in(self):  # a subclass may read anything
            return self
        leaves, static = self._names()
        other = object.__new__(type(self))
        vars(other).update(dict.fromkeys(static), **{name: vars(self)[name] for name in (*leaves, "sample")})
        vars(other)["schema"] = None
        return other

    @property
    def size(self) -> int:
        return len(self.matrix if self.subset is None else self.subset)

    @property
    def natural_horizon(self) -> int | None:
        return self.size

    def check_horizon(self, horizon: int) -> None:
        if self._sample != "bootstrap" and horizon > self.size:
            which = "" if self.subset is None else f" that tuning leaves of the {len(self.matrix)}"
            raise InputError(
                f"horizon = {horizon} is more than the {self.size} {self.unit}{which}; "
                "lower it, or set sample to bootstrap"
            )

    def split(self) -> tuple[Self, Self]:
        """Two halves, the same for every seed. Rows that are kept in order are cut into the earlier and the later."""
        if self.size < 2:
            raise InputError(f"tuning needs at least 2 {self.unit}, as its result is reported on others")
        rows = np.arange(self.size, dtype=np.int32) if self.subset is None else self.subset
        rows = rows if self._sample == "in-order" else np.random.RandomState(0).permutation(rows)
        halves = copy.copy(self), copy.copy(self)
        for half, subset in zip(halves, np.split(rows, [self.size // 2]), strict=True):
            vars(half)["subset"] = np.sort(subset)
        return halves

    def init(self, key: Array) -> Array | None:
        return new_shuffle(key, self.size) if self._sample == "shuffle" else None

    def row(self, instance: Array | None, key: Array, t: Array) -> Array:
        """[] The row of round t."""
        if self._sample == "bootstrap":
            place = jax.random.randint(key, (), 0, self.size, jnp.int32)
        else:
            place = jnp.minimum(t, self.size - 1)  # a last segment may be drawn past the horizon
            place = place if instance is None else self.shuffled(instance, place)
        return place if self.subset is None else jnp.asarray(self.subset)[place]

    def shuffled(self, instance: Array, place: Array) -> Array:
        return shuffled(instance, place, self.size)

    @property
    def _sample(self) -> Sample:
        return vars(self)["sample"]


def new_shuffle(key: Array, size: int) -> Array:
    """[steps, 2] A permutation of `size` places in a few numbers, however many places there are."""
    pivots, salts = jax.random.split(key)
    shape = (SHUFFLE_STEPS,)
    return jnp.stack(
        [jax.random.randint(pivots, shape, 0, size, jnp.uint32), jax.random.bits(salts, shape, "uint32")], 1
    )


def shuffled(shuffle: Array, place: Array, size: int) -> Array:
    """[] Where the swap-or-not shuffle (Hoang, Morris and Rogaway, 2012) sends a place.

    Each step pairs x with pivot - x, modulo the size, and each pair tosses one coin to swap. So each is a bijection.
    """

    def swap_or_not(x: Array, step: Array) -> tuple[Array, None]:
        pivot, salt = step
        partner = jnp.where(x <= pivot, pivot - x, pivot + jnp.uint32(size) - x)
        coin = jnp.maximum(x, partner) ^ salt
        for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):  # the last stage of MurmurHash3
            coin = (coin ^ (coin >> shift)) * jnp.uint32(multiplier)
        return jnp.where(coin >> 31 == 1, partner, x), None

    return lax.scan(swap_or_not, jnp.asarray(place).astype(jnp.uint32), shuffle)[0].astype(jnp.int32)
