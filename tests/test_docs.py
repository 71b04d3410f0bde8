"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from sklearn.neighbors import NearestNeighbors

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = re.compile(r"(<!-- needs .*? -->\n)?\n*```python\n(.*?)```", re.DOTALL)
# A file's name in backticks, a colon, and then a block with its content.
FILES = re.compile(r"^`([\w.]+)`[^\n]*:\n\n```\w*\n(.*?)```", re.DOTALL | re.MULTILINE)


def scikit_learn_sees_the_true_neighbours(page):
    matrix = cdist(page.X[:500], page.X[:500], "jensenshannon")
    seen = NearestNeighbors(n_neighbors=31, metric="precomputed").fit(page.nearest).kneighbors()[1]
    assert np.array_equal(seen, matrix.argsort()[:, 1:32])  # as TSNE asks for them
    assert page.labels.max() > 0
    assert np.array_equal(page.labels, DBSCAN(0.15, metric="precomputed").fit_predict(matrix))


def the_projection_has_the_stated_distortion(page):
    found = np.array([page.ratios.min_ratio, page.ratios.max_ratio]) / page.projection.scale_
    assert list(found.round(2)) == [0.68, 1.41]


def k_means_has_the_stated_cost(page):
    assert round(page.model.inertia_) == 381


RESULTS = {
    "neighbors": scikit_learn_sees_the_true_neighbours,
    "projections": the_projection_has_the_stated_distortion,
    "clustering": k_means_has_the_stated_cost,
}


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
    if page.stem in RESULTS:
        RESULTS[page.stem](SimpleNamespace(**names))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([\w./-]+\.\w+)(?:#[\w-]+)?\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
