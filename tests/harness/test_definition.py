from typing import Literal

import pytest

from infobench.harness.define.definition import define
from infobench.harness.errors import SweepError
from infobench.studies.sweeps import plan_sweep
from tests.studies import Study, command


def typed(*, rng, n: int, eps: float = 0.5, kind: Literal["plain", "fancy"] = "plain", free=0):
    return {}


def cells(tmp_path, profile="quick", **settings):
    return list(plan_sweep(define({"experiment": typed, **settings}, tmp_path, profile)).cells)


def values(tmp_path, name, written):
    return [cell.parameters[name] for cell in cells(tmp_path, grid={"n": 1, name: written})]


def test_ranges(tmp_path):
    assert values(tmp_path, "n", {"log": [10, 1000], "count": 5}) == [10, 32, 100, 316, 1000]
    assert values(tmp_path, "n", {"log": [1, 3], "count": 9}) == [1, 2, 3]
    assert values(tmp_path, "eps", {"log": [1e-3, 1], "count": 4}) == [0.001, 0.01, 0.1, 1.0]
    assert values(tmp_path, "eps", {"linear": [-0.1, 0.2], "count": 4}) == [-0.1, 0, 0.1, 0.2]
    assert [type(n) for n in values(tmp_path, "n", [1e3])] == [int]


def test_grids_add_up_and_exclusions_remove_combinations(tmp_path):
    grid = [{"n": [1, 2], "eps": [0.1, 0.5]}, {"n": [1, 3], "trials": 7}]
    found = cells(tmp_path, grid=grid, trials=2, exclude=[{"n": 2, "eps": [0.1]}])
    assert [(*cell.parameters.values(), cell.trials) for cell in found] == [
        (1, 0.1, 2),
        (1, 0.5, 2),
        (2, 0.5, 2),
        (3, 0.5, 7),
    ]


def test_the_full_profile_replaces_whole_keys(tmp_path):
    settings = {"trials": 3, "grid": {"n": 1, "eps": 0.1}, "full": {"grid": {"n": 9}}}
    assert [cell[:2] for cell in cells(tmp_path, "full", **settings)] == [({"n": 9}, 3)]


def test_a_cells_seed_depends_on_its_parameters_and_the_seed_alone(tmp_path):
    alone = cells(tmp_path, grid={"n": 2, "eps": 1})[0].entropy
    wider = cells(tmp_path, grid={"kind": ["fancy", "plain"], "eps": [1.0], "n": [1, 2]})
    assert [cell.entropy == alone for cell in wider] == [False, False, False, True]
    assert cells(tmp_path, grid={"n": 2, "eps": 1}, seed=1)[0].entropy != alone


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trails": 3}, "key 'trails'; the nearest is 'trials'"),
        ({"grid": {"n": 1, "esp": 1}}, "parameter 'esp'; the nearest is 'eps'"),
        ({"grid": {"n": 1, "kind": "fnacy"}}, "'fnacy'; the nearest is 'fancy'"),
        ({"grid": {"eps": 1}}, "no value for the parameter 'n'"),
        ({"grid": {"n": 1.5}}, "n = 1.5: .*integer"),
        ({"grid": {"n": True}}, "n = True"),
        ({"grid": {"n": []}}, "'n' has no values"),
        ({"grid": {"n": [1, 1]}}, "lists 1 twice"),
        ({"grid": {"n": [[1]]}}, "'n' takes numbers"),
        ({"grid": {"n": {"log": [0, 5], "count": 2}}}, "positive ends"),
        ({"grid": {"n": {"lgo": [1, 5], "count": 2}}}, "the nearest is 'log'"),
        ({"exclude": {"m": 1}}, "in 'exclude': 'm'"),
        ({"grid": {"n": [10, 25]}, "exclude": {"n": 250}}, "250; the nearest is '25'"),
        ({"exclude": {"n": 1}}, "leaves no cell"),
        ({"grid": {"n": 1, "seed": 3}}, "write it above the first table"),
        ({"trials": 0}, "'trials' must be a whole number"),
        ({"time_limit": "1h"}, "'time_limit' must be"),
        ({"trials": 10**8}, "100,000,000 trials; the limit is 10,000,000"),
        ({"grid": dict.fromkeys(["n", "eps", "free"], range(1000))}, "1,000,000,000 cells"),
        ({"experiment": "mu-triangel"}, "the nearest is 'mu-triangle'"),
        ({"experiment": lambda n: {}}, "'rng'"),
        *(
            ({"experiment": "mu-triangle", "grid": {"n": 9, "divergence": "kl", **cell}}, message)
            for cell, message in [
                ({"divergence": "itakura_siato"}, "itakura_saito"),
                ({"data": "digts"}, "the nearest is 'digits'"),
                ({"n": 2}, "n = 2"),
            ]
        ),
    ],
)
def test_mistakes_are_named_before_any_work(tmp_path, settings, message):
    with pytest.raises(SweepError, match=message):
        cells(tmp_path, **{"grid": {"n": 1}, **settings})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('experiment = "stduy:run"', "the nearest is 'study'"),
        ('experiment = "study:rnu"', "the nearest is 'run'"),
        ('experiment = "broken:run"', "ZeroDivisionError: division by zero (at broken.py:1)"),
        ("experiment = study:run", "not valid TOML"),
    ],
)
def test_the_command_refuses_a_bad_file_and_writes_nothing(tmp_path, text, message):
    study = Study(tmp_path)
    study.file.write_text(text)
    (tmp_path / "broken.py").write_text("1 / 0")
    result = study.run()
    assert (result.exit_code, message in result.stderr, study.out.exists()) == (2, True, False)


def test_a_data_file_is_never_overwritten(tmp_path):
    study = Study(tmp_path, "def run(rng, data): return {}", '[grid]\ndata = "cells.csv"')
    (tmp_path / "cells.csv").write_text("1,2")
    assert study.run("--out", tmp_path).exit_code == 2
    assert (tmp_path / "cells.csv").read_text() == "1,2"


def test_bad_usage(tmp_path):
    study = Study(tmp_path)
    for options in (
        ["--jobs", 0],
        ["--profile", "ful"],
        ["--profile", "full"],
        ["--out", study.file],
    ):
        assert study.run(*options).exit_code == 2
    assert command("sweep", tmp_path / "absent.toml").exit_code == 2
    assert command("plot", tmp_path).exit_code == 2
    assert not study.calls
