"""Turning what a caller gives into arrays of floats, with errors that name the argument."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandit.machine import available_memory
from jaxbandit.settings import InputError

LEAST_STEPS = 64  # of the floating-point type, that must fit within a column's range


def is_traced(tree: Any) -> bool:
    """Whether any of its values is unknown, as under `jit`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def float_type() -> np.dtype:
    """float32, unless JAX is set to float64."""
    return jax.dtypes.canonicalize_dtype(float)


def dense(name: str, sparse: Any) -> np.ndarray:
    if (needed := 2 * math.prod(sparse.shape) * sparse.dtype.itemsize) > available_memory():
        raise InputError(f"{name} is too large to be made dense: that would need {needed / 2**30:,.1f} GiB of memory")
    return sparse.toarray()


def real(name: str, value: Any) -> np.ndarray:
    """Real numbers in a NumPy array, at the precision that they have. What is masked or missing becomes NaN."""
    try:
        value = dense(name, value) if hasattr(value, "toarray") else value
        if (array := np.asarray(value)).dtype.kind == "O" and hasattr(value, "isna"):  # pandas' nullable types
            array = value.to_numpy(float, na_value=np.nan)
        if array.dtype.kind in "cmM":
            raise TypeError(f"it holds {array.dtype}")
        array = array if array.dtype.kind in "biuf" else array.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold numbers, real and in rows of one length: {error}") from None
    rows = value if isinstance(value, list | tuple) and array.ndim > 1 else [value]
    if any(map(np.ma.isMaskedArray, rows)):
        return np.where(np.reshape([np.ma.getmaskarray(row) for row in rows], array.shape), np.nan, array)
    return array


def numbers(name: str, value: Any) -> Any:
    """Floats of JAX's precision: in a NumPy array, unless they are JAX's already."""
    dtype = float_type()
    if isinstance(value, jax.Array) and value.dtype == dtype and not value.weak_type:
        return value
    if not isinstance(value, np.ndarray | np.generic) and is_traced(value):
        if jnp.iscomplexobj(value := jnp.asarray(value)):
            raise InputError(f"{name} must hold real numbers, but it holds {value.dtype}")
        return jnp.asarray(value, dtype)
    with np.errstate(over="ignore"):  # what is too large becomes infinite
        return np.asarray(real(name, value), dtype)


def finite(name: str, value: Any) -> Any:
    """Like `numbers`, refusing NaN and infinity. The result is NumPy's, unless it is being traced."""
    value = numbers(name, value)
    if isinstance(value, jax.core.Tracer):
        return value
    value = np.asarray(value)
    if not (is_finite := np.isfinite(value)).all():
        place = f", at index {', '.join(map(str, np.argwhere(~is_finite)[0]))}" if value.ndim else ""
        raise InputError(f"{name} holds a value that is not finite{place} (missing, or too large for {value.dtype})")
    return value


def finite_rows(name: str, value: Any) -> Any:
    """Like `finite`, refusing a column whose rows would round to nearly the same number."""
    if isinstance(value, jax.Array) or (isinstance(value, list | tuple) and is_traced(value)):
        return finite(name, value)
    narrow = finite(name, wide := real(name, value))
    if wide.ndim and (lost := blurred(wide, narrow.dtype)).any():
        place = f", in column {np.argwhere(lost)[0][-1]}," if lost.ndim else ""
        raise InputError(
            f"{name}{place} would lose its differences in {narrow.dtype}; centre or rescale it, or set JAX_ENABLE_X64=1"
        )
    return narrow


def blurred(rows: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """For each column, whether rounding to `dtype` would take away much of what tells its rows apart."""
    limits = np.finfo(dtype)

    def is_narrow(rows: np.ndarray) -> np.ndarray:
        low, high = rows.min(0).astype(float), rows.max(0).astype(float)
        return high - low <= LEAST_STEPS * (limits.eps * np.maximum(-low, high) + limits.tiny)

    if not rows.size or np.can_cast(rows.dtype, dtype) or not is_narrow(rows[:100]).any():
        return np.zeros(rows.shape[1:], bool)
    span, error = np.ptp(rows, axis=0), np.ptp(rows.astype(dtype) - rows, axis=0)
    return is_narrow(rows) & (span > 1e-13 * np.abs(rows[0])) & (error > span / (2 * LEAST_STEPS))
