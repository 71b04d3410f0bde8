import pytest

from tests.samples import NEWCOMERS


@pytest.fixture(autouse=True)
def newcomer_in_the_catalogue(request):
    """Only for a test that names one, so that all others see the catalogue as it is shipped."""
    name = request.node.callspec.params.get("name") if hasattr(request.node, "callspec") else None
    if isinstance(name, str) and name in NEWCOMERS:
        # Imported here, since benchmarks load this file with older commits' packages too.
        from infobench.divergences.catalogue import NAMED
        from tests.newcomers import RECORDS

        patch = request.getfixturevalue("monkeypatch")
        patch.setitem(NAMED, name, RECORDS[name])
        patch.setattr(f"infobench.{name}", RECORDS[name], raising=False)
