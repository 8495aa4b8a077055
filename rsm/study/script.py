"""Loading the study that a script defines."""

import runpy
import sys
import traceback
from pathlib import Path

from rsm.errors import InputError, StudyError
from rsm.study.study import Study
from rsm.workers.modules import SCRIPT
from rsm.workers.outcome import user_traceback


def load_study(script: Path, arguments: list[str]) -> Study:
    """Run the script as Python would, but not as ``__main__``, and take its ``study``."""
    if not script.is_file():
        raise InputError(f"there is no script {script}; 'rsm init {script}' writes one to start from")
    path = str(script.resolve())
    sys.argv = [path, *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    main = sys.modules["__main__"]  # what a simulator spawns runs this file first, as under "python script.py"
    main.__file__, main.__spec__ = path, None
    try:
        names = runpy.run_path(path, run_name=SCRIPT)
    except InputError as error:
        frame = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path][-1]
        shown = f" ({frame.line})" if frame.line and "Factor(" in frame.line else ""
        raise InputError(f"{script}, line {frame.lineno}{shown}: {error}") from None
    except Exception as error:
        raise StudyError(f"{script} raised an error:\n{user_traceback(error)}") from None
    if not isinstance(study := names.get("study"), Study):
        raise InputError(f"{script} defines no study; add study = rsm.Study(...) at its top level")
    return study
