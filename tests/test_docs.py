"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = re.compile(r"(<!-- needs .*? -->\n)?\n*```python\n(.*?)```", re.DOTALL)
# A file's name in backticks, a colon, and then a block with its content.
FILES = re.compile(r"^`([\w.]+)`[^\n]*:\n\n```\w*\n(.*?)```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=lambda p: p.stem
)
def test_examples_run(page, tmp_path, monkeypatch):
    """A page's blocks share their names. One marked `<!-- needs … -->` is only compiled."""
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    for name, content in FILES.findall(text):
        Path(name).write_text(content, "utf-8")
    examples = EXAMPLES.findall(text)
    assert len(examples) == text.count("```python")
    for needs, source in examples:
        code = compile(source, page.name, "exec")
        if not needs:
            exec(code, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([\w./-]+\.\w+)(?:#[\w-]+)?\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
