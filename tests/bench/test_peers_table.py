"""The page of side-by-side results."""

from pathlib import Path

from infobench.bench import peers, suite
from infobench.bench.peers_table import HEADLINES, write_peers

COMMIT = {"id": "0123456789", "modified": False}
KL, JS = "pairwise_product[kl-256-float64]", "pairwise_js[256-float64]"


def row(ratio):
    figures = {"peer": "Other", "blas": "Haswell", "ratio": ratio, "ratio_range": [0.4, 6]}
    return figures | {"floor": 2, "own_seconds": 0.002, "peer_seconds": 0.001, "errors": [0, 3e-4]}


def test_each_kind_keeps_its_last_run_and_the_range_spans_them(tmp_path, monkeypatch):
    runs = [("a", {KL: row(9)}), ("b", {KL: row(1.5), JS: row(3)}), ("a", {KL: row(0.5)})]
    for model, results in runs:
        monkeypatch.setattr(peers, "get_host_cpu_name", lambda model=model: model)
        peers.save_peers(tmp_path, COMMIT, results)
    lines = write_peers(tmp_path).read_text("utf-8").splitlines()
    assert "| KL matrix | Other | 0.5× | 1.5× | 0.5–1.5× |" in lines
    assert "| Jensen–Shannon matrix | Other | not run | 3× | 3× |" in lines
    lost = f"| `{KL}` | Other | Haswell | 2 ms | 1 ms | 0.5× (0.4–6) | 2× **missed** | 0 | 3e-04 |"
    assert lost in lines
    assert (tmp_path / "peers.png").read_bytes().startswith(b"\x89PNG")


def test_every_headline_is_a_benchmark():
    with suite.open_suite(Path(__file__).parents[2], suite.Selection(set="peers")) as ours:
        assert HEADLINES.keys() <= set(suite.names_of(ours.ids).values())
