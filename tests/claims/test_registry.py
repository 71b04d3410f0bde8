from infobench.claims import TOPICS, all_claims, claims_under, sweep_file
from infobench.claims.parameters import CHECKS
from infobench.harness.define.cells import Cells
from infobench.harness.define.definition import PROFILES, define, read_settings


def test_ids_are_unique_and_match_the_sweep_files():
    ids = [claim.id for topic in TOPICS for claim in claims_under(topic)]
    assert sorted(ids) == sorted(path.stem for path in sweep_file("any").parent.glob("*.toml"))


def test_every_claim_is_complete_and_has_both_profiles():
    for id, claim in all_claims().items():
        assert claim.statement and claim.rules and claim.plots, id
        assert claim.controls and claim.caption and claim.slide, id
        assert bool(claim.correction) == claim.as_printed, id
        for profile in PROFILES:
            definition = define(read_settings(sweep_file(id)), sweep_file(id).parent, profile)
            assert definition.experiment == id
            assert list(Cells(definition, claim.measure, CHECKS))
