"""A folder's index with a file that is lost, cut short or zeroed, and with a disk that fails."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
from pictures import disc
from toys import COLOURS, small_model

from aspect_fsl import Index, InputError, build_index
from aspect_fsl.search.served import ServedIndex
from aspect_fsl.stores import store_at
from aspect_fsl.stores.batch import Batch

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:In .* names the pictures")]
QUERY = "images/blue-large-left-0-0.png"


def cut(file):
    os.truncate(file, file.stat().st_size // 2)


def zero(file):
    """All but a header."""
    content = file.read_bytes()
    file.write_bytes(content[:128].ljust(len(content), b"\0"))


@pytest.fixture
def path(built, worded, tmp_path):
    """An index with one of all that a user can give."""
    shutil.copytree(built, tmp_path, dirs_exist_ok=True)
    index = Index(tmp_path / "index")
    index.add("upload.png", disc("red"), {"colour": "pink"})
    index.update(QUERY, {"side": "neither", "note": "mine"})
    index.remove("images/red-small-left-0-0.png")
    index.add("images/red-small-left-0-1.png", disc("gold"))
    index.define("hue", labels={QUERY: "blue", "upload.png": "red"}, values=list(COLOURS))
    return tmp_path / "index"


def the_users_work(path):
    index = ServedIndex(path)
    hits = [hit["file_name"] for hit in index.search(QUERY, aspect="hue")]
    labels = index.label("hue").query("given").value.tolist()
    copy = index.thumbnail(index.picture("upload.png"), 1280)
    return index.rows(), hits, labels, copy, index.model.config.joined


@pytest.mark.parametrize("damage", [Path.unlink, cut, zero])
@pytest.mark.parametrize(
    "files", ["*-0-*.bin", "*-0-*.keys", "table-*", "model-*/model.*", "model-*/reader.json"]
)
def test_the_advice_mends_what_was_computed_and_costs_nothing(path, files, damage, encoded):
    before, (file,) = the_users_work(path), path.glob(files)
    damage(file)
    with pytest.raises(InputError, match=r"has lost .* run aspect-fsl index on .*shop again"):
        the_users_work(path)
    encoded.clear()
    build_index(path.parent / "shop", path)
    assert the_users_work(path) == before
    most = 0 if not file.name.startswith("embeddings") else 92 if damage is cut else 182
    assert sum(encoded) <= most


@pytest.mark.parametrize("region", [0, 1])
def test_one_wrong_byte_costs_one_picture(path, encoded, region):
    (file,) = path.glob(f"*-{region}-*.bin")
    with open(file, "r+b") as stream:
        stream.seek(file.stat().st_size // 2)
        stream.write(b"wrong")
    build_index(path.parent / "shop", path, overwrite=True)
    assert encoded == [1]


@pytest.mark.parametrize("damage", [Path.unlink, cut, zero])
def test_the_manifest_is_not_needed(path, damage):
    before = the_users_work(path)
    damage(path / "index.json")
    assert the_users_work(path) == before
    build_index(path.parent / "shop", path, overwrite=True)
    assert the_users_work(path) == before
    assert json.loads((path / "index.json").read_bytes())["format_version"] == 4


@pytest.mark.parametrize("damage", [Path.unlink, cut, zero])
def test_the_given_file_is_set_aside_only_when_asked(path, damage, encoded):
    damage(file := path / "given.sqlite")
    left = [file.read_bytes()] if file.exists() else []
    for attempt in (Index, lambda path: build_index(path.parent / "shop", path)):
        with pytest.raises(InputError, match=r"given\.sqlite.*restore it from a backup"):
            attempt(path)
    encoded.clear()
    with pytest.warns(UserWarning, match=r"given\.sqlite was damaged.*Lost: (?!nothing)"):
        index = build_index(path.parent / "shop", path, overwrite=True)
    assert len(index.rows(where={"side": "left"})) in (88, 89, 90)
    assert (index.model.config.joined, encoded) == (True, [])
    assert [each.read_bytes() for each in path.glob("damaged-*")] == left


def test_a_lost_model_that_is_nowhere_else_is_asked_for(toys, tmp_path, encoded):
    build_index(toys, tmp_path, model=small_model()).add("upload.png", disc("red"))
    shutil.rmtree(*tmp_path.glob("model-*"))
    encoded.clear()
    with pytest.raises(InputError, match="lost its model; name it with --model"):
        build_index(toys, tmp_path, overwrite=True)
    assert (len(build_index(toys, tmp_path, model=small_model())), encoded) == (181, [])


def test_a_model_in_16_bits_is_indexed_and_a_failure_to_load_it_again_is_named(toys, tmp_path):
    (model := small_model().half()).save_pretrained(run := tmp_path / "run")
    for each in (model, run):
        build_index(toys, path := tmp_path / "index", model=each)
    shutil.rmtree(*path.glob("model-*"))
    (run / "model.safetensors").write_bytes(b"")
    with pytest.raises(InputError, match=r"lost its model.*Cannot load the checkpoint .*run \("):
        build_index(toys, path)


def test_an_aspect_that_was_stored_damaged_spoils_only_itself(path):
    """As by an upgrade from a version with no checksums."""
    store_at(path).append(lambda e: Batch(e.settings, aspects={"hue": e.aspects["hue"][:100]}))
    index = Index(path)
    with pytest.warns(UserWarning, match="hue is damaged"):
        assert "colour" in index.aspects()
    with pytest.raises(InputError, match="hue is damaged; define it again"):
        index.search(QUERY, aspect="hue")
    index.forget("hue")


@pytest.mark.parametrize("damage", [Path.unlink, cut, zero])
def test_codes_are_made_again(path, large, damage):
    before = Index(path).search(QUERY, aspect="hue")
    content = (file := next(path.glob("derived-*"))).read_bytes()
    damage(file)
    assert Index(path).search(QUERY, aspect="hue") == before
    assert file.read_bytes() == content


def test_a_write_is_stored_only_if_it_says_so(path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    index = Index(path)
    (path / "index.json").unlink()
    monkeypatch.setattr("aspect_fsl.stores.folder.store.write_text", full)
    index.add("stored.png", disc("teal"))
    monkeypatch.setattr("aspect_fsl.stores.folder.store.sync", full)
    with pytest.raises(OSError, match="make room"):
        index.add("refused.png", disc("gold"))
    assert [each["file_name"] for each in Index(path).rows(offset=179)] == [
        "stored.png",
        "upload.png",
    ]


def test_what_a_write_names_is_synced_with_its_folder_before_it_commits(
    toys, tmp_path, monkeypatch
):
    synced, fsync, rename = set(), os.fsync, Path.replace

    def note(descriptor):
        synced.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    def renamed(file, target):
        if target.name == "given.sqlite":
            named = [path, *path.glob("[!.]*"), *path.glob("model-*/*")]
            assert {each.stat().st_ino for each in named} <= synced
        synced.discard(target.parent.stat().st_ino)
        return rename(file, target)

    monkeypatch.setattr(os, "fsync", note)
    monkeypatch.setattr(Path, "replace", renamed)
    index = build_index(toys, path := tmp_path / "index", model=small_model())
    assert {path.stat().st_ino, tmp_path.stat().st_ino} <= synced
    synced.clear()
    index.add("upload.png", disc("red"))
    assert {each.stat().st_ino for each in path.glob("embeddings-*")} <= synced
