import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from hub_stand_in import HubStandIn

# Before any Hugging Face library is imported: the only Hub that the package reaches is on the
# loopback, and it leaves nothing in the user's cache and data folders.
_outside = dict(os.environ)
_home, _hub = tempfile.TemporaryDirectory(prefix="aspect-fsl-tests-"), HubStandIn()
os.environ.update(HF_HOME=_home.name, ASPECT_FSL_CACHE=_home.name, HF_ENDPOINT=_hub.url)
os.environ.update(ASPECT_FSL_DATA=os.path.join(_home.name, "data"))
os.environ.update(
    HF_HUB_DISABLE_XET="1", HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0"
)
os.environ.update(NO_PROXY="127.0.0.1", HF_HUB_ETAG_TIMEOUT="10")
for _name in ("HF_TOKEN", "HF_HUB_OFFLINE", "HF_HUB_CACHE"):
    os.environ.pop(_name, None)

import datasets  # noqa: E402
import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
import pytest  # noqa: E402
import servers  # noqa: E402
import torch  # noqa: E402
from hypothesis import settings  # noqa: E402
from shops import Shop  # noqa: E402
from towers import joined_model, word_vectors, write_tower  # noqa: E402
from toys import QUICK, write_toys  # noqa: E402

import aspect_fsl  # noqa: E402
from aspect_fsl.data.folders import read_folder  # noqa: E402
from aspect_fsl.model.backbones import TimmStages  # noqa: E402
from aspect_fsl.search.build import copy_index  # noqa: E402
from aspect_fsl.search.codes import Codes  # noqa: E402
from aspect_fsl_cli.main import app, run  # noqa: E402

datasets.config.USE_PARQUET_EXPORT = False
settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def few_tasks():
    """Sampling as many tasks as a real run does would take most of each test's time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("aspect_fsl.training.recipes.base.TRAINING_TASKS", 3000)
        patch.setattr("aspect_fsl.training.recipes.base.VALIDATION_TASKS", 600)
        patch.setattr("aspect_fsl.evaluation.held_out.TEST_TASKS", 600)
        patch.setattr("aspect_fsl.generator.collections.HELD_COLLECTIONS", 6)
        yield


def pytest_collection_modifyitems(items):
    for item in items:
        if {"shapes", "published", "postgres", "serve", "explore", "program", "sealed"} & set(
            item.fixturenames
        ):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def published():
    """Fetches a real model into the tests' cache, for the length of one test."""
    links = []

    def fetch(name, *files, revision="main"):
        code = "import sys, huggingface_hub as hub; name, revision, *files = sys.argv[1:]; "
        code += "print([hub.hf_hub_download(name, each, revision=revision) for each in files][0])"
        words = [sys.executable, "-c", code, name, revision, "model.safetensors", *files]
        repository = Path(subprocess.check_output(words, env=_outside, text=True).strip()).parents[
            2
        ]
        links.append(Path(_home.name, "hub", repository.name))
        links[-1].parent.mkdir(exist_ok=True)
        shutil.rmtree(links[-1], ignore_errors=True)
        links[-1].symlink_to(repository)

    yield fetch
    for link in links:
        link.unlink()


@pytest.fixture(scope="session")
def toys(tmp_path_factory):
    return write_toys(tmp_path_factory.mktemp("data") / "toys")


@pytest.fixture(scope="session")
def trained(toys, tmp_path_factory):
    """The folder of a small finished run on the toys."""
    folder = tmp_path_factory.mktemp("run")
    options = {"aspects": "colour,size,side", "holdout": "session", "max_steps": 200}
    aspect_fsl.train(toys, output_dir=folder, **QUICK | options)
    return folder


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return aspect_fsl.write_shapes(tmp_path_factory.mktemp("data") / "aspect-shapes")


@pytest.fixture
def random_backbone(monkeypatch):
    """Stands in for the download of the default backbone."""
    torch.manual_seed(0)
    weights = TimmStages("resnet18", 224, pretrained=False).state_dict()
    for module in ("modeling_aspect_ctm", "default"):
        monkeypatch.setattr(f"aspect_fsl.model.{module}.pretrained_weights", lambda *_: weights)


@pytest.fixture
def encoded(monkeypatch):
    """The sizes of the batches that reach a backbone, less the blank that only gives a shape."""
    sizes, forward = [], TimmStages.forward

    def spy(self, pixels):
        if pixels.std(dim=(2, 3)).sum() > 1e-4:
            sizes.append(len(pixels))
        return forward(self, pixels)

    monkeypatch.setattr(TimmStages, "forward", spy)
    return sizes


@pytest.fixture
def command(capsys):
    """Runs a command line that must succeed, and gives its standard output."""

    def call(*words):
        capsys.readouterr()
        status = run(app, list(map(str, words)))
        output = capsys.readouterr()
        assert status == 0, output.err
        return output.out

    return call


@pytest.fixture
def refusal(capsys):
    """Runs a command line that must fail in one line, and gives that line."""

    def call(*words):
        capsys.readouterr()
        status = run(app, list(map(str, words)))
        output = capsys.readouterr()
        lines = [line for line in output.err.splitlines() if not line.startswith("warning:")]
        assert status != 0
        assert output.out == ""
        assert len(lines) == 1, lines
        return lines[0]

    return call


@pytest.fixture
def hub(monkeypatch):
    """The empty stand-in, and a token that it accepts."""
    _hub.reset()
    monkeypatch.setenv("HF_TOKEN", _hub.TOKEN)
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda seconds: None)
    return _hub


@pytest.fixture(scope="session")
def _joined(toys, tmp_path_factory):
    folder = tmp_path_factory.mktemp("joined")
    joined_model(write_tower(folder / "tower"), toys).save_pretrained(folder / "model")
    return folder / "model"


@pytest.fixture
def worded(_joined, monkeypatch):
    """The folder of a tiny model that knows the toys' colours and sides in words."""
    for module in ("model.reader", "vocabulary.encoded"):
        monkeypatch.setattr(f"aspect_fsl.{module}.encode_texts", word_vectors)
    return _joined


@pytest.fixture(scope="module")
def catalog(toys):
    return read_folder(toys)


@pytest.fixture
def store(catalog, tmp_path):
    """A study of the toys."""
    from studies import new_store

    return new_store(tmp_path / "a.sqlite", catalog)


@pytest.fixture
def gallery(toys, tmp_path):
    (tmp_path / "gallery").mkdir()
    for image in toys.glob("images/*-0-*.png"):
        shutil.copy(image, tmp_path / "gallery")
    return tmp_path / "gallery"


@pytest.fixture
def spoken(gallery, worded):
    """An index whose model knows words."""
    return aspect_fsl.build_index(gallery, gallery.parent / "index", model=worded)


@pytest.fixture(scope="session")
def rows(toys):
    rows = pd.read_csv(toys / "metadata.csv", dtype=str).rename(columns={"file_name": "Photo"})
    rows["Price"] = [f"{number},5" for number in range(len(rows))]
    rows["tags"] = rows.colour + "; " + rows.side
    rows["Code"] = rows["size"].map({"small": "=1+1", "medium": "X2", "large": "X3"})
    rows.loc[np.arange(len(rows)) % 3 > 0, "Code"] = ""
    rows["shop"] = "ours"
    return rows


@pytest.fixture(scope="session")
def built(rows, toys, _joined, tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalogue")
    shutil.copytree(toys / "images", folder / "shop/images")
    rows.to_csv(folder / "shop/styles.csv", sep=";", index=False)
    table = {"table": folder / "shop/styles.csv", "file_column": "photo", "multiple": ["Tags"]}
    aspect_fsl.build_index(folder / "shop", folder / "index", model=_joined, **table)
    return folder


@pytest.fixture(scope="session")
def postgres():
    if not (servers.postgres_programs() or os.environ.get("CI")):
        pytest.skip("set POSTGRES_BIN to the programs of a PostgreSQL with pgvector")
    with servers.postgres() as server:
        yield server


@pytest.fixture(scope="session")
def program():
    """Finds a server's program. Without it a test is skipped, but for in CI."""

    def find(name):
        found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
        if not (found or os.environ.get("CI")):
            pytest.skip(f"needs {name}")
        return found

    return find


@pytest.fixture(scope="session")
def sealed():
    if not servers.is_sealed():
        pytest.skip("run it under .ci/on-loopback")


@pytest.fixture(params=["folder", pytest.param("postgres", marks=pytest.mark.slow)])
def place(request, built, worded, tmp_path):
    """The toys' catalogue in each store."""
    shutil.copytree(built, tmp_path, dirs_exist_ok=True)
    if request.param == "folder":
        return str(tmp_path / "index")
    url = f'{request.getfixturevalue("postgres").url}#a "name"; --'
    copy_index(str(tmp_path / "index"), url, overwrite=True)
    return url


@pytest.fixture
def large(monkeypatch):
    """Makes 180 pictures count as many, of which a search measures few."""
    settings = {
        "snapshot.Snapshot.is_large": True,
        "derived.LEAST_ROWS": 100,
        "derived.SEGMENT": 128,
        "derived.ROOM": 4,
        "shortlist.KEPT_SPARE": 6,
        "shortlist.REFINED": 2,
        **dict.fromkeys((f"compiling.{e}_SPARE" for e in ("TEXT", "MIXED", "FITTED", "PART")), 30),
    }
    for name, value in settings.items():
        monkeypatch.setattr(f"aspect_fsl.search.{name}", value)


@pytest.fixture
def worked_out(monkeypatch):
    """How many pictures' codes are derived, each time that some are."""
    counts, work = [], Codes._work
    monkeypatch.setattr(
        Codes, "_work", lambda own, rows: counts.append(len(rows)) or work(own, rows)
    )
    return counts


@pytest.fixture
def serve():
    yield (command := servers.Command())
    command.kill()


@pytest.fixture(scope="module", params=["folder", pytest.param("postgres", marks=pytest.mark.slow)])
def six(request, tmp_path_factory):
    """A `Shop` in each store, which a module's tests share. Each reads its own table."""
    folder = tmp_path_factory.mktemp("six")
    if request.param == "folder":
        return Shop(folder, folder / "index")
    return Shop(folder, f"{request.getfixturevalue('postgres').url}#{folder.name}")
