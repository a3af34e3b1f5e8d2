import shutil

import pytest


@pytest.fixture
def samples(shared, tmp_path):
    """A writable copy of the projects that QuPath wrote. Their slides have moved, to a folder beside them."""
    copy = shutil.copytree(shared / "data" / "qupath", tmp_path / "sämples.v1", copy_function=shutil.copyfile)
    for folder in (copy, *filter(lambda path: path.is_dir(), copy.rglob("*"))):
        folder.chmod(0o755)
    return copy


@pytest.fixture
def project(samples):
    return samples / "project"


@pytest.fixture
def run(zsmil_cli, project, encoder):
    def call(*extra, status=0):
        return zsmil_cli("run", project, "--encoder", encoder, *extra, status=status)

    return call
