"""The manual's examples and the study scripts run as users would run them."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run_without_warnings(folder, page):
    folder.write("examples.py", "\n".join(examples(page)))
    done = folder.python("examples.py")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_files_exist(page):
    text = page.read_text(encoding="utf-8")
    paths = [page.parent / link for link in re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", text)]
    paths += [ROOT / name for name in re.findall(r"\b(?:benchmarks|notebooks|studies|tests)/[\w/]+\.\w+", text)]
    assert not [path for path in paths if not path.exists()]


STUDIES = [path for path in sorted(ROOT.glob("studies/*.py")) if "\nstudy = " in path.read_text(encoding="utf-8")]


@pytest.mark.parametrize("script", STUDIES, ids=lambda script: script.name)
def test_studies_run(folder, script):
    code = """
        import sys
        from pathlib import Path
        from rsm.study.script import load_study

        study = load_study(Path(sys.argv[1]), [])
        study.budget = 36
        print((study.run("out", workers=0, progress=False).runs["status"] == "ok").sum().item())
    """
    folder.write("check.py", code)
    assert folder.python("check.py", script, stderr=subprocess.STDOUT).stdout == "36\n"


@pytest.mark.parametrize(
    "commands",
    [
        ["network_structure.py --nodes 80"],
        ["sensitivity.py --nodes 10"],
        ["compare_allocation.py --defaults --seeds 2"],
        [
            "compare_calibrations.py bbv-1.8-greedy --nodes 8 --workers 0 --seeds 2",
            "learning_dynamics.py bbv-1.8-greedy --nodes 8",
        ],
    ],
    ids=lambda commands: commands[0].split()[0],
)
def test_the_other_scripts_print_their_tables(folder, commands):
    for script, *arguments in map(str.split, commands):
        done = folder.python(ROOT / "studies" / script, *arguments)
        assert done.returncode == 0 and "| --- |" in done.stdout, done.stderr
