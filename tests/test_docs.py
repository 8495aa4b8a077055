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
    ("command", "tables", "figures"),
    [
        ("dahlem.py --workers 0", 9, 9),
        ("creech.py --workers 1 --defaults", 7, 5),
    ],
)
def test_the_theses_scripts_print_their_tables_and_draw_their_figures(folder, command, tables, figures):
    script, *arguments = command.split()
    done = folder.python(ROOT / "studies" / script, "--size", "small", *arguments)
    assert done.returncode == 0, done.stderr
    assert (done.stdout.count("\n| --- |"), len(list(folder.path.glob("results/*/*.png")))) == (tables, figures)
    assert "nan" not in done.stdout


def test_a_thesis_runs_on_workers_that_lack_its_files(folder):
    code = f"""
        import sys
        import distributed

        if __name__ == "__main__":
            with distributed.Client(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
                sys.path.append({str(ROOT / "studies")!r})  # once the workers have started without it
                import creech

                creech.main(["resources", "--size", "small"], client)
                print(len(client.scheduler_info()["workers"]))
    """
    folder.write("own.py", code)
    done = folder.python("own.py")
    assert done.stdout.endswith("resources.png\n1\n"), done.stderr
