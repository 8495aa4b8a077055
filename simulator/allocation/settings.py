"""The base of all settings: checks that store each field as a built-in, unchangeable value."""

import numpy as np

from simulator._checks import number, whole


class Settings:
    """A frozen dataclass whose `__post_init__` checks its fields."""

    def _store(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _counts(self, *names: str) -> None:
        for name in names:
            self._store(name, whole(name, getattr(self, name), 1))

    def _numbers(self, *names: str, high: float = 1.0, ends: str = "[]") -> None:
        for name in names:
            self._store(name, number(name, getattr(self, name), 0, high, ends=ends))

    def _switches(self, *names: str) -> None:
        for name in names:
            if (value := getattr(self, name)) not in (True, False):
                raise ValueError(f"{name} is a switch, got {value!r}; pass True or False")
            self._store(name, bool(value))

    def _period(self, name: str) -> None:
        if np.shape(period := getattr(self, name)) != (2,):
            raise ValueError(f"{name} must be a pair of episodes, got {period!r}; pass (start, stop)")
        start = whole(f"the start of {name}", period[0], 0)
        self._store(name, (start, whole(f"the stop of {name}", period[1], start)))


def unit_table(name: str, values: object, *, columns: int | None = None) -> tuple[tuple[float, ...], ...]:
    """Require a table of numbers in [0, 1], and return it as nested tuples."""
    try:
        table = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a table of numbers ({error}); give rows of equal length") from None
    if table.ndim != 2 or table.size == 0 or columns not in (None, table.shape[1]):
        rows = f"rows of {columns} numbers" if columns else "rows of numbers"
        raise ValueError(f"{name} has shape {table.shape}, but must be a table; give one or more {rows}")
    if (outside := table[~((table >= 0) & (table <= 1))]).size:
        raise ValueError(f"{name} holds {outside[0]:g}, but every entry must lie in [0, 1]; rescale it to that range")
    return tuple(map(tuple, table.tolist()))
