import os
import signal
import subprocess
import sys
import textwrap
import time

import pytest

os.environ["MPLBACKEND"] = "agg"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the tests run on all cores already
signal.signal(signal.SIGINT, signal.default_int_handler)  # or, in a background job, the tests of Ctrl-C would hang
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # likewise under nohup


class Folder:
    """A user's working folder: write files in it, and run or start commands there."""

    def __init__(self, path):
        self.path, self.started = path, []

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(textwrap.dedent(text))

    def start(self, *arguments, **options):
        options = {"cwd": self.path, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        self.started.append(subprocess.Popen([sys.executable, *map(str, arguments)], **options))
        return self.started[-1]

    def python(self, *arguments, **options):
        process = self.start(*arguments, **options)
        output, errors = process.communicate(timeout=240)
        return subprocess.CompletedProcess(arguments, process.returncode, output, errors)

    def rsm(self, *arguments, **options):
        return self.python("-P", "-m", "rsm", *arguments, **options)

    @staticmethod
    def until(condition):
        deadline = time.monotonic() + 90
        while not (found := condition()):
            assert time.monotonic() < deadline, "the awaited state never came"
            time.sleep(0.05)
        return found


@pytest.fixture
def folder(tmp_path):
    made = Folder(tmp_path)
    yield made
    for process in made.started:
        with process:
            process.kill()
