"""The manual's snippets run, and what it refers to exists."""

import ast
import re

import pytest
from support import ROOT, run_python

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
SNIPPETS = {name: re.findall(r"```python\n(.*?)```", path.read_text(), re.DOTALL) for name, path in PAGES.items()}


@pytest.mark.gpu
@pytest.mark.parametrize("page", [name for name in PAGES if SNIPPETS[name] and name != "frameworks.md"])
def test_snippets(page, tmp_path):
    script = "\n".join([*SNIPPETS[page], "print('done')"])
    done = run_python(script, tmp_path, check=False)
    assert done.stdout.endswith("done\n"), done.stderr


def test_the_first_example_prints_its_result_with_no_gpu(tmp_path):
    printed = run_python(SNIPPETS["README.md"][0], tmp_path, env={"NUMBA_DISABLE_CUDA": "1"}).stdout
    assert printed.endswith("0.57735027]]\n")


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*\]\([^`\n]*`", "", PAGES[page].read_text())
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = PAGES[page].parent / (file or page)
        assert path.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], file


def test_the_files_that_the_internals_name_exist():
    named = re.findall(r"`(\w+/[\w/]*(?:\.py|\.h)?)`", PAGES["internals.md"].read_text())
    assert len(named) > 30
    assert [name for name in named if not (ROOT / name).exists() and not (ROOT / "cppyy_cuda" / name).exists()] == []


def test_the_package_has_each_message_of_the_troubleshooting_page():
    trees = (ast.parse(path.read_text()) for path in (ROOT / "cppyy_cuda").rglob("*.py"))
    strings = "\n".join(str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    cells = re.findall(r"(?m)^\| (`.*?`) \|", PAGES["troubleshooting.md"].read_text())
    assert len(cells) > 10
    assert [part for cell in cells for part in re.findall("`(.*?)`", cell) if part not in strings] == []
