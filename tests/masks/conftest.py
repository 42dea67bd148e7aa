import pytest
from masks.blobs import save_set

import tellapart


@pytest.fixture(scope="session")
def phases(tmp_path_factory):
    """A training on eight masks, scored by cross-validation."""
    folder = tmp_path_factory.mktemp("phases")
    data = save_set(folder / "steel", range(8))
    return tellapart.train(data, folder, masks="masks", size=56, csv=folder / "scored.csv")
