import pandas as pd
import pytest

import infobench as ib
from infobench.harness import FailureRate
from infobench.harness.judge.outcome import judge
from infobench.harness.present.exports import export_sweep
from infobench.harness.table import build_table
from tests.studies import Study


def table_of(values):
    rows = [
        (0, trial, "ok" if found else "failed", "", found) for trial, found in enumerate(values)
    ]
    return build_table([{"n": 1}], rows, [len(rows)])


def exported(values, folder):
    return export_sweep(table_of(values), {"experiment": "", "seed": 0}, 0.0, None, folder)


@pytest.mark.parametrize(
    ("failures", "bound", "verdict", "judged"),
    [
        (30, 0.7, "holds", "P(failed) ≤ 0.7 holds; 30% of trials failed"),
        (30, 0.3, "inconclusive", "P(failed) ≤ 0.3 is inconclusive; 30% of trials failed"),
        (0, 0, "holds", "P(failed) ≤ 0 holds; 0% of trials failed"),
        (1, 0, "refuted", "P(failed) ≤ 0 is refuted; 1% of trials failed"),
    ],
)
def test_the_rule_and_the_rate_are_given_in_full(tmp_path, failures, bound, verdict, judged):
    summary = exported(
        [{"failed": int(k < failures), "bound": bound} for k in range(100)], tmp_path
    )
    assert (summary.verdict, summary.judged) == (verdict, judged)


def test_the_right_side_of_an_inequality_is_no_probability(tmp_path):
    source = """
    def run(*, rng, n):
        left, right = rng.random() ** 3, rng.random()
        return {"failed": left > right, "bound": right}
    """
    study = Study(tmp_path, source, "trials = 300\n[grid]\nn = 1")
    result, trials = study.run(), ib.load_sweep(study.out)
    assert (result.exit_code, trials.attrs["verdict"], "holds" in result.stdout) == (0, None, False)
    rate = f"{100 * trials['failed'].mean():.3g}% of trials failed"
    for text in (
        result.stdout,
        trials.attrs["judged"],
        (study.out / "report.html").read_text("utf-8"),
    ):
        assert "No verdict" in text and "varies from" in text and rate in text
    stated = judge(table_of(trials[["failed", "bound"]].to_dict("records")), [FailureRate()])
    assert (stated.verdict, stated.headline.bound) == (
        "holds",
        pytest.approx(trials["bound"].mean()),
    )


@pytest.mark.parametrize("beside", [{}, {"x": 0.5}, {"x": 2**70}])
def test_integers_keep_every_digit_and_text_stays_text(tmp_path, beside):
    values = [{"x": 2**62 + 1, "word": "a;=1+1"}, {"x": 2**62 + 2}, beside]
    assert not exported(values, tmp_path).problems
    found = pd.read_csv(tmp_path / "results.csv", dtype=str)
    assert list(found["x"].dropna()) == [str(row["x"]) for row in values if row]
    assert '"a;=1+1"' in (tmp_path / "results.csv").read_text()
