"""These start Ray or talk to an S3 server, and so run only under .ci/on-loopback."""

import pytest
import servers


@pytest.fixture(autouse=True)
def workplace(sealed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAY_AUTH_TOKEN", "0" * 32)


@pytest.fixture(scope="session")
def _seaweedfs(sealed, program):
    with servers.seaweedfs(program("weed")) as variables:
        yield variables


@pytest.fixture
def s3(_seaweedfs, monkeypatch):
    for name, value in _seaweedfs.items():
        monkeypatch.setenv(name, value)
    return _seaweedfs
