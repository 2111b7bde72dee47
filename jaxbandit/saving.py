"""A policy and its state in one file: a NumPy archive of arrays, with a JSON header that says how they nest."""

import dataclasses
import io
import json
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandit.estimators.learned_prior import LearnedPrior, Moments
from jaxbandit.estimators.least_squares import LeastSquaresFit
from jaxbandit.files import replacing
from jaxbandit.lasso import OnlineLasso
from jaxbandit.policies import Policy
from jaxbandit.policies.packing import Contents, Packed, pack
from jaxbandit.settings import InputError

FORMAT = 1  # it names classes and their fields, so renaming or removing one needs a new format and a conversion
NAME = "jaxbandit policy"
OWN_MODULES = ("jaxbandit.policies.", "jaxbandit.estimators.", "jaxbandit.lasso.", "jaxbandit.problem")
# Fields that files of release 0.2.0 lack, each made from the others so that the state carries on as it was.
ADDED_FIELDS: dict[type, Callable[[Any], dict[str, Any]]] = {
    Moments: lambda old: {"origin": jnp.zeros_like(old["mean"])},
    LearnedPrior: lambda old: {"has_intercept": jnp.zeros_like(old["repeats"], bool)},
    LeastSquaresFit: lambda old: {"unconverged": jnp.zeros_like(old["counts"][..., 0])},
}


def save_policy(path: str | os.PathLike[str], policy: Policy, state: Any) -> None:
    """Write a policy with its state, or a batch of states. An existing file is replaced whole or not at all."""
    if not isinstance(policy, Policy):
        raise InputError(f"policy must be an instance of Policy, not {policy!r}")
    arrays: dict[str, Any] = {}
    header = {"name": NAME, "format": FORMAT, "precision": _precision()}
    header |= {"policy": _encode(policy, arrays), "state": _encode(state, arrays)}
    try:
        with replacing(Path(path)) as file:
            np.savez_compressed(file, header=np.bytes_(json.dumps(header)), **arrays)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def load_policy(path: str | os.PathLike[str], *classes: type) -> tuple[Any, Any]:
    """Return the policy and the state that `save_policy` wrote. Nothing that the file names is imported or run.

    Args:
        classes: your own, if it holds any. The named tuples of their modules are found with them.
    """
    arrays = _read(path)
    try:
        header = json.loads(arrays["header"].item()) if "header" in arrays else {}
        _check_header(header)
        known = _known_classes(classes)
        return _decode(header["policy"], arrays, known), _decode(header["state"], arrays, known)
    except InputError as error:
        raise InputError(f"cannot load {path}: {error}") from None
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"cannot load {path}: it is damaged ({type(error).__name__}: {error})") from error


def _read(path: str | os.PathLike[str]) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            # `read` verifies each member's checksum before NumPy trusts the shape that it states.
            return {
                name.removesuffix(".npy"): np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)
                for name in archive.namelist()
            }
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (EOFError, OSError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot load {path}: it is damaged, or not a saved policy ({error})") from error


def _check_header(header: Mapping[str, Any]) -> None:
    if header.get("name") != NAME:
        raise InputError("it is not a saved policy")
    if header["format"] > FORMAT:
        raise InputError(f"it has format {header['format']}, and this release reads up to {FORMAT}. Upgrade jaxbandit")
    if header["precision"] != _precision():
        switch = int(header["precision"] == "float64")
        raise InputError(f"it was saved in {header['precision']}, so it needs JAX_ENABLE_X64={switch} to act as before")


def _precision() -> str:
    return jax.dtypes.canonicalize_dtype(float).name


def _name(cls: type) -> str:
    """A user's class goes without its module, which may be `__main__` one day and a package the next."""
    return f"{cls.__module__}:{cls.__name__}" if cls.__module__.startswith(OWN_MODULES) else cls.__name__


def _fields(cls: type) -> tuple[str, ...] | None:
    """Of a named tuple or a dataclass."""
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls) if field.init)
    return getattr(cls, "_fields", None) if issubclass(cls, tuple) else None


def _known_classes(given: Iterable[type]) -> dict[str, type]:
    for cls in given:
        if not isinstance(cls, type):
            raise InputError(f"the arguments after the path must be classes, not {cls!r}")
    own = [cls for module in list(sys.modules) if module.startswith(OWN_MODULES) for cls in _defined_in(module)]
    records = [cls for each in given for cls in _defined_in(each.__module__) if cls.__bases__ == (tuple,)]
    return {_name(cls): cls for cls in [*own, *records, *given] if _fields(cls) is not None}


def _defined_in(module: str) -> list[type]:
    members = getattr(sys.modules.get(module), "__dict__", {}).values()
    return [each for each in members if isinstance(each, type) and each.__module__ == module]


def _encode(node: Any, arrays: dict[str, Any]) -> Any:
    """Plain data for JSON, with each array moved to `arrays`."""
    if isinstance(node, jax.Array) and jnp.issubdtype(node.dtype, jax.dtypes.prng_key):
        return {"key": _encode(jax.random.key_data(node), arrays), "impl": str(jax.random.key_impl(node))}
    if isinstance(node, jax.Array | np.ndarray | np.generic) and node.dtype.kind in "biufc":
        arrays[name := str(len(arrays))] = np.asarray(node)
        return {"array" if isinstance(node, jax.Array) else "numpy": name}
    if node is None or isinstance(node, bool | int | float | str):
        return node
    if isinstance(node, Packed):
        return {"packed": _encode(tuple(node.open()), arrays)}
    if (fields := _fields(type(node))) is not None:
        return {"class": _name(type(node)), "fields": {name: _encode(getattr(node, name), arrays) for name in fields}}
    if type(node) in (tuple, list, dict):
        return {type(node).__name__: [_encode(each, arrays) for each in (node.items() if type(node) is dict else node)]}
    raise InputError(
        f"cannot save a {type(node).__name__}: a policy and its state may hold arrays, numbers and text, "
        "in tuples, lists, dicts, named tuples and dataclasses"
    )


def _decode(node: Any, arrays: Mapping[str, np.ndarray], classes: Mapping[str, type]) -> Any:
    def decode(child: Any) -> Any:
        return _decode(child, arrays, classes)

    match node:
        case None | bool() | int() | float() | str():
            return node
        case {"array": name}:
            return jnp.asarray(arrays[name])
        case {"numpy": name}:
            return arrays[name]
        case {"key": data, "impl": impl}:
            return jax.random.wrap_key_data(decode(data), impl=impl)
        case {"packed": contents}:
            return pack(Contents(*decode(contents)))
        case {"tuple": children}:
            return tuple(map(decode, children))
        case {"list": children}:
            return list(map(decode, children))
        case {"dict": items}:
            return dict(map(decode, items))
        case {"class": name, "fields": fields}:
            cls, values = _class_for(name, fields, classes), {field: decode(child) for field, child in fields.items()}
            built = cls(**(ADDED_FIELDS[cls](values) if cls in ADDED_FIELDS else {}) | values)
            return built.repadded() if isinstance(built, OnlineLasso) else built
    raise ValueError("its header has an entry of no known kind")


def _class_for(name: str, fields: Iterable[str], classes: Mapping[str, type]) -> type:
    if name not in classes and name.startswith(OWN_MODULES):
        raise InputError(f"this release has no {name}. Upgrade jaxbandit")
    if name not in classes:
        raise InputError(f"it needs the class {name}; pass that, as in load_policy(path, {name})")
    if unknown := set(fields) - set(_fields(classes[name]) or ()):
        raise InputError(f"{name} was saved with the field {min(unknown)!r}, which it lacks here")
    return classes[name]
