"""Packing a simulator for workers that may share no disk with the driver.

The script's code goes by value. The user's modules go as source, and are then given the values that they have here.
What has an address in a module goes by that address, so that it stays one object: numpy's global generator, say.
"""

import functools
import io
import linecache
import marshal
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from rsm.errors import InputError
from rsm.workers.fingerprint import Fingerprint
from rsm.workers.modules import SCRIPT, is_installed, is_jitclass, locate
from rsm.workers.parcel import Parcel

_IMMUTABLE = (type(None), bool, int, float, complex, str, bytes, tuple, frozenset)


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def _compiled_class(plain: type, fields: list[tuple[str, Any]]) -> Any:
    from numba.experimental import jitclass

    return jitclass(plain, fields)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, fingerprint: Fingerprint, by_value: set[str]) -> None:
        super().__init__(file)
        self._own, self._by_value = fingerprint.own, by_value | {"__main__", SCRIPT}
        self.addresses: dict[int, tuple[str, str]] = {}
        self.lines: dict[str, list[str]] = {}

    def persistent_id(self, value: Any) -> tuple[str, str] | None:
        if type(value) in _IMMUTABLE:
            return None
        if callable(value) and not isinstance(value, type):  # numba would send a copy, without its cache
            module, name = (str(getattr(value, part, "")) for part in ("__module__", "__name__"))
            if module not in self._by_value and getattr(sys.modules.get(module), name, None) is value:
                return module, name
        return self.addresses.get(id(value)) or self._own.singleton(value)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle would drop the file's name
            self.lines[value.co_filename] = linecache.getlines(value.co_filename)
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, functools._lru_cache_wrapper):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if is_jitclass(value) and value.__base__.__module__ in self._by_value:
            return _compiled_class, (value.__base__, list(value.class_type.struct.items()))
        return super().reducer_override(value)


def pack(simulate: Callable[..., Any], fingerprint: Fingerprint) -> Parcel:
    """Everything that a worker needs to run ``simulate`` as this process would."""
    sources, by_value = {}, set()
    for name, path in fingerprint.modules.items():
        top = name.partition(".")[0]
        root = path.parents[name.count(".") + (path.name == "__init__.py")]
        for file in [path, *(root / top).rglob("*.py")]:
            sources[str(file)] = str(file.relative_to(root)), file.read_bytes()
        if (
            name in sys.modules and Path(locate(name) or "").absolute() != path
        ):  # loaded from a path, and not by its name
            by_value.add(name)

    def travels(owner: Any, value: Any) -> bool:
        """What cannot be copied, such as a lock, is left to the import to make."""
        if (owner.__name__ if isinstance(owner, ModuleType) else owner.__module__) in by_value:
            return False
        try:
            _Pickler(io.BytesIO(), fingerprint, by_value).dump((owner, value))
        except Exception:
            return False
        return True

    pickler = _Pickler(stream := io.BytesIO(), fingerprint, by_value)
    for name in by_value:
        cloudpickle.register_pickle_by_value(sys.modules[name])
    try:
        values = [(owner, name, value) for (owner, name), value in fingerprint.values.items() if travels(owner, value)]
        pickler.dump(values)
        for name in fingerprint.modules.keys() & sys.modules.keys() - by_value:
            module = sys.modules[name]
            sent = {key for owner, key, _ in values if owner is module}
            pickler.addresses |= {id(vars(module)[key]): (name, key) for key in sent}
        pickler.dump(simulate)
    except Exception as error:
        raise InputError(
            f"the simulator uses something that cannot be sent to workers ({error}); "
            "make that inside the function, or in a module beside the script"
        ) from None
    finally:
        for name in by_value:
            cloudpickle.unregister_pickle_by_value(sys.modules[name])
    folders = [str(folder) for folder in (Path(entry).resolve() for entry in sys.path) if not is_installed(folder)]
    return Parcel(stream.getvalue(), sources, pickler.lines, folders, os.getcwd(), list(sys.argv))
