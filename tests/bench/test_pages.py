"""The history page, and the summary for a pull request."""

import json
import re

import pytest
from markdown_it import MarkdownIt

from infobench.bench import history
from infobench.bench.comparison import Change
from infobench.bench.page import write_page
from infobench.bench.repository import BenchError, Commit
from infobench.bench.statistics import Judgement
from infobench.bench.summary import summary


def save(folder, k, subject="", **seconds):
    commit = {"id": str(k) * 40, "order": [k, 0], "subject": subject, "modified": False}
    return history.save_run(folder, commit, {id: {"seconds": s} for id, s in seconds.items()})


def captions_and_steps(folder):
    page = write_page(folder).read_text("utf-8")
    return re.findall(r">([^<]*)</figcaption>", page), re.findall(r"×(\S+)</b> at (\w+)", page)


def test_steps_are_marked_within_a_machine_only(tmp_path, monkeypatch):
    for k, (machine, seconds) in enumerate([("a", 1), ("b", 9), ("a", 1), ("b", 9), ("a", 2)]):
        monkeypatch.setattr(history, "machine", lambda machine=machine: machine)
        save(tmp_path, k, job=seconds)
    assert captions_and_steps(tmp_path) == (["job", "job"], [("2.00", "4444444")])


def test_the_largest_changes_come_first(tmp_path):
    save(tmp_path, 1, a=1, b=1, c=1, d=1e-9)
    save(tmp_path, 2, a=1, b=1.5, c=0.25, d=2e-9)
    assert captions_and_steps(tmp_path)[0] == ["c", "d", "b", "a"]


def test_format_1_joins_later_runs_and_namesakes_stay_apart(tmp_path):
    old = save(tmp_path, 1, job=1)
    run = json.loads(old.read_text()) | {"format": 1}
    del run["failures"]
    old.write_text(json.dumps(run))
    save(tmp_path, 2, **{"a.py::test_job": 2, "a.py::test_sum": 1})
    save(tmp_path, 3, **{"b.py::test_sum": 5})
    names = ["job", "a.py::test_sum", "b.py::test_sum"]
    assert captions_and_steps(tmp_path) == (names, [("2.00", "2222222")])


@pytest.mark.parametrize(
    ("text", "words"),
    [("[", "not a saved"), ('{"format": 1}', "not a saved"), ('{"format": 3}', "3")],
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, text, words):
    save(tmp_path, 1).write_text(text)
    with pytest.raises(BenchError, match=f"json .*{words}"):
        write_page(tmp_path)


def test_users_text_stays_text(tmp_path):
    text = '"><img src=x> | `a` @b [c](d)'
    save(tmp_path, 1, text, **{text: 1})
    assert "<img" not in write_page(tmp_path).read_text("utf-8")
    changes = [Change(f"{text}{k}", "", "unchanged", Judgement("", 1, 1, 1)) for k in range(11)]
    changes.append(Change(text, "", "failed", remark=text))
    page = MarkdownIt().enable("table").render(summary(changes, Commit("0", text, 0), 1.1))
    assert page.count("&quot;&gt;&lt;img src=x&gt; | `a` @b [c](d)") == 14
    assert page.index("failed</strong>") < page.index("<details>")
    assert page.count("<td") == 12 * 6
