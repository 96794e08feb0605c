"""The manual's snippets run, and what it refers to exists."""

import re

import pytest
from support import ROOT, run_python

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
SNIPPETS = {name: re.findall(r"```python\n(.*?)```", path.read_text(), re.DOTALL) for name, path in PAGES.items()}


@pytest.mark.gpu
@pytest.mark.parametrize("page", [name for name in PAGES if SNIPPETS[name]])
def test_snippets(page, tmp_path):
    script = "\n".join([*SNIPPETS[page], "print('done')"])
    done = run_python(script, tmp_path, check=False)
    if "glm.hpp' file not found" in done.stderr:
        pytest.skip("GLM is not installed")
    assert done.stdout.endswith("done\n"), done.stderr


@pytest.mark.parametrize("page", PAGES)
def test_links_and_named_tests_exist(page):
    text, tests = PAGES[page].read_text(), "".join(path.read_text() for path in (ROOT / "tests").glob("*.py"))
    assert [
        link
        for link in re.findall(r"\]\((?!http)([^)#]+)", re.sub(r"(?s)```.*?```|`[^`\n]*\]\([^`\n]*`(?= \|)", "", text))
        if not (PAGES[page].parent / link).exists()
    ] == []
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []
