import pytest

from tests import making


@pytest.fixture
def samples(shared, tmp_path):
    """A writable copy of the projects that QuPath wrote. Their slides have moved, to a folder beside them."""
    return making.writable_copy(shared / "data" / "qupath", tmp_path / "sämples.v1")


@pytest.fixture
def project(samples):
    return samples / "project"


@pytest.fixture
def run(zsmil_cli, project, encoder):
    def call(*extra, status=0):
        return zsmil_cli("run", project, "--encoder", encoder, *extra, status=status)

    return call
