from infobench.harness.watch.sources import collect


def test_the_users_imports_are_followed_and_libraries_are_not(tmp_path, monkeypatch):
    files = {
        "mine/study.py": "import json, numpy, library, helper, infobench\nfrom lab import first",
        "mine/lab/__init__.py": "from . import first",
        "mine/lab/first.py": "def later():\n    from .deep.second import x",
        "mine/lab/deep/second.py": "from ... import beyond_the_top",
        "mine/lab/unused.py": "",
        "mine/json/notes.txt": "",
        "apps/library.py": "",
        "apps/library-1.0.dist-info/RECORD": "library.py,,",
        "apps/helper.py": "",
        "mine/helper-1.0.dist-info/METADATA": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path / "apps")
    monkeypatch.syspath_prepend(tmp_path / "mine")
    expected = {"study", "helper", "lab", "lab.first", "lab.deep", "lab.deep.second"}
    assert set(collect(["study"], home="study").sources) == expected
    assert set(collect(["library"], home="library").sources) == {"library"}
