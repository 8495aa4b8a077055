"""An external program as a simulator."""

import contextlib
import json
import os
import re
import subprocess
import threading
from collections.abc import Sequence
from subprocess import DEVNULL, PIPE
from typing import IO, Any

from rsm.errors import InputError
from rsm.workers.outcome import RunFailed, ending, is_from_outside

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_LONGEST_LINE, _LONGEST_COMPLAINT = 1 << 20, 2000  # bytes
_DRAINING = 2.0  # seconds, in which the last of a pipe is read many times over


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

    def __call__(self, /, **values: Any) -> Any:
        arguments = [_PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), a) for a in self.arguments]
        try:
            process = subprocess.Popen(arguments, bufsize=0, stdin=DEVNULL, stdout=PIPE, stderr=PIPE)
        except (OSError, ValueError) as error:
            raise RunFailed(f"cannot start {arguments[0]!r}: {getattr(error, 'strerror', error)}") from None
        output, errors = _Tail(process.stdout, _LONGEST_LINE), _Tail(process.stderr, _LONGEST_COMPLAINT)
        try:
            status = process.wait()
        finally:
            process.kill()
        line, problem = output.text().rpartition("\n")[2].strip(), ending(status)
        if status == 0:
            for parse in (float, json.loads):
                with contextlib.suppress(ValueError):
                    if isinstance(value := parse(line), float | dict):
                        return value
            problem = f"ended its output with {line[:200]!r}, which is neither a number nor a JSON object"
        raise RunFailed(f"{arguments[0]} {problem}\n{errors.text()}".rstrip(), is_from_outside(status))


class _Tail(threading.Thread):
    """The end of what comes through a pipe. A file could fill its disk, and then hold a number that is cut short."""

    def __init__(self, pipe: IO[bytes] | None, size: int) -> None:
        super().__init__(daemon=True)
        self._pipe, self._size, self._kept = pipe, size, bytearray()
        self.start()

    def run(self) -> None:
        assert self._pipe
        with self._pipe:
            while chunk := self._pipe.read(1 << 16):
                self._kept += chunk
                del self._kept[: -self._size]

    def text(self) -> str:
        """Once the program has ended. Something that it left running may keep the pipe open."""
        self.join(_DRAINING)
        return self._kept.decode(errors="replace").strip()
