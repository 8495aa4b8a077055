"""One driver at a time for a study's directory."""

import contextlib
from collections.abc import Iterator

from filelock import FileLock, Timeout

from rsm.errors import StudyError
from rsm.study.store import Store


@contextlib.contextmanager
def locked(store: Store, in_turn: bool = False) -> Iterator[None]:
    """Hold the store for this caller alone. The system drops the lock however the process ends.

    Calls that are ``in_turn`` are brief, and wait for each other. None waits for a study that is running.
    """
    with contextlib.ExitStack() as stack:
        path = directory = store.directory
        try:
            directory.mkdir(parents=True, exist_ok=True)
            if in_turn:
                stack.enter_context(FileLock(path := directory / "turn.lock"))
            stack.enter_context(FileLock(path := directory / "driver.lock", timeout=0))
        except Timeout:
            raise StudyError(
                f"another process is running the study in {directory}; wait for it or stop it. "
                f"If none is, delete {path}"
            ) from None
        except OSError as error:
            raise StudyError(f"cannot write to {path}: {error.strerror}; choose another directory") from None
        yield
