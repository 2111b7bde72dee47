"""Pickles a user's code whole, as workers cannot import it. Dask's own pickling would send just its name."""

import copyreg
import functools
import inspect
import sys
import types
from pathlib import Path
from typing import Any

import cloudpickle
from msgspec import Meta

from jaxbandit.settings import Tree


def pack(value: Any, *users_code: Any) -> bytes:
    """Pickle `value` with the modules of `users_code` inside."""
    copyreg.pickle(Meta, lambda rule: (functools.partial(Meta, **dict(rule.__rich_repr__())), ()))
    for each in users_code:
        if isinstance(each, Tree):
            for cls in filter(_own_modules, type(each).__mro__):  # a worker could not look up annotations kept as text
                cls.__annotations__ = inspect.get_annotations(cls, eval_str=True)
        for module in _own_modules(getattr(each, "func", each)):
            cloudpickle.register_pickle_by_value(module)
    return cloudpickle.dumps(value)


def _own_modules(code: Any) -> list[types.ModuleType]:
    """The user's module that defines `code`, and those of theirs that it imports. A script is not among them."""
    found: dict[str, types.ModuleType] = {}
    waiting = [sys.modules.get(getattr(code, "__module__", None) or "")]
    while waiting:
        module = waiting.pop()
        if module is None or module.__name__ in found or _is_installed(module):
            continue
        found[module.__name__] = module
        for value in list(vars(module).values()):
            if inspect.ismodule(value):
                waiting.append(value)
            elif inspect.isclass(value) or inspect.isfunction(value):
                waiting.append(sys.modules.get(value.__module__))
    return [module for name, module in found.items() if name != "__main__" and getattr(module, "__file__", None)]


def _is_installed(module: types.ModuleType) -> bool:
    package, file = module.__name__.partition(".")[0], Path(getattr(module, "__file__", None) or "")
    return package in ("jaxbandit", *sys.stdlib_module_names) or bool(
        {"site-packages", "dist-packages"} & {*file.parts}
    )
