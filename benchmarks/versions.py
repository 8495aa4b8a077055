"""The last release beside the working tree, for benchmarks that compare the two on one machine."""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
RELEASE, RELEASE_COMMIT = "0.2.0", "801bfc6"


def release_folder() -> Path:
    """The release's source, unpacked from git once."""
    folder = ROOT / "results" / f"rsm-{RELEASE}"
    if not folder.exists():
        command = ["git", "archive", RELEASE_COMMIT, "rsm", "simulator"]
        archive = subprocess.run(command, cwd=ROOT, check=True, capture_output=True).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


def measured(source: Path, script: str, *arguments: object) -> list[dict[str, Any]]:
    """The JSON lines that a script prints in a process of its own, with rsm from ``source`` and one BLAS thread."""
    environment = os.environ | {"PYTHONPATH": str(source), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, script, *map(str, arguments)]
    output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
    return list(map(json.loads, output.splitlines()))
