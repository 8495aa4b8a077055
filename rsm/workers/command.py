"""An external program as a simulator."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from typing import IO, Any

from rsm.errors import InputError
from rsm.workers.outcome import RunFailed

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


class Command:
    """Runs a program, without a shell, and reads the last line that it prints as a number or a JSON object.

    ``{name}`` in an argument becomes that factor's value, ``{seed}`` the run's seed and ``{run}`` its number.
    Other braces stay as they are.
    A run fails if the program exits with a status other than 0; the end of its standard error is kept.

    Examples
    --------
    >>> simulate = Command(["./sim", "--rate", "{rate}", "--seed", "{seed}"])
    """

    def __init__(self, arguments: Sequence[str | os.PathLike[str] | float]) -> None:
        if isinstance(arguments, str | bytes | os.PathLike) or not arguments:
            raise InputError(f"a command is a list of arguments, as ['./sim', '--rate', '{{rate}}']; got {arguments!r}")
        self.arguments = tuple(map(str, arguments))

    def __repr__(self) -> str:
        return f"Command({list(self.arguments)!r})"

    @property
    def placeholders(self) -> set[str]:
        """The names that stand in braces."""
        return {name for argument in self.arguments for name in _PLACEHOLDER.findall(argument)}

    def __call__(self, /, **values: float) -> Any:
        arguments = [_PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), a) for a in self.arguments]
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            try:
                status = subprocess.run(arguments, stdin=subprocess.DEVNULL, stdout=output, stderr=errors).returncode
            except OSError as error:
                raise RunFailed(f"cannot start {arguments[0]!r}: {error.strerror}") from None
            line, complaint = _tail(output, 1 << 20).rpartition("\n")[2].strip(), _tail(errors, 2000)
        problem = f"exited with status {status}"
        if status == 0:
            for parse in (float, json.loads):
                try:
                    if isinstance(value := parse(line), float | dict):
                        return value
                except ValueError:
                    continue
            problem = f"ended its output with {line[:200]!r}, which is neither a number nor a JSON object"
        raise RunFailed(f"{arguments[0]} {problem}\n{complaint}".rstrip())


def _tail(file: IO[bytes], size: int) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - size))
    return file.read().decode(errors="replace").strip()
