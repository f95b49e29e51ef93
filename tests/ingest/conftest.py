import pytest
from hosts import Host


@pytest.fixture
def host(toys, monkeypatch, tmp_path):
    """It serves twelve toys, as p/0.png and so on."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("aspect_fsl.ingest.fetching.host.PAUSE", 0)
    files = sorted((toys / "images").iterdir())[::15]
    with Host(
        {f"p/{number}.png": each.read_bytes() for number, each in enumerate(files)}
    ) as server:
        yield server
