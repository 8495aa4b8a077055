"""Packing a simulator for workers that may share no disk with the driver."""

import os
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from rsm.space import InputError
from rsm.study.child import Parcel
from rsm.study.fingerprint import Fingerprint
from rsm.study.modules import SCRIPT, is_installed


def pack(simulate: Callable[..., Any], fingerprint: Fingerprint) -> Parcel:
    """The script's code goes by value. The user's modules go as source, with the values that the script set in them."""
    sources, by_value = {}, []
    for name, path in fingerprint.modules.items():
        top = name.partition(".")[0]
        root = path.parents[name.count(".") + (path.name == "__init__.py")]
        for file in [path, *(root / top).rglob("*.py")]:
            sources[str(file)] = str(file.relative_to(root)), file.read_bytes()
        if name in sys.modules and PathFinder.find_spec(top) is None:  # loaded from a path, and not by its name
            by_value.append(sys.modules[name])
    unreachable = {module.__name__ for module in by_value}
    values = {key: value for key, value in fingerprint.values.items() if key[0] not in unreachable and _travels(value)}
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickled = cloudpickle.dumps((simulate, values))
    except Exception as error:
        raise InputError(
            f"the simulator cannot be sent to workers ({error}); open files, locks and connections inside the function"
        ) from None
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)
    folders = [str(folder) for folder in (Path(entry).resolve() for entry in sys.path) if not is_installed(folder)]
    return Parcel(pickled, sources, folders, os.getcwd(), list(sys.argv))


def _travels(value: Any) -> bool:
    """Whether a module's value could have been set by the script, and can be copied. Importing makes the others."""
    if isinstance(value, ModuleType) or type(value) is object:
        return False
    if hasattr(value, "__qualname__") and getattr(value, "__module__", None) not in ("__main__", SCRIPT):
        return False
    try:
        cloudpickle.dumps(value)
    except Exception:
        return False
    return True
