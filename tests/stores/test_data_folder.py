"""The explorer's indexes lie in the user's data folder, and those in the cache move there."""

import errno
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest
from filelock import FileLock

from aspect_fsl import Index, build_index
from aspect_fsl.encoding.explorer_indexes import index_of, move_out_of_cache
from aspect_fsl.ingest.moved import adopt_index
from aspect_fsl.storage import data_folder

STORED = Path(__file__).parents[1] / "stored"


def contents(folder):
    return {e.relative_to(folder): e.read_bytes() for e in folder.rglob("[!.]*") if e.is_file()}


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.setenv("ASPECT_FSL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("ASPECT_FSL_DATA", str(tmp_path / "local/share"))
    return shutil.copytree(STORED / "v3/gallery", tmp_path / "photos")


@pytest.fixture
def cached(photos, tmp_path):
    """As an earlier release left it."""
    place = tmp_path / "cache/indexes" / index_of(photos).name
    return shutil.copytree(STORED / "v3/index", place)


@pytest.fixture
def other_disk(tmp_path, monkeypatch):
    rename = Path.rename

    def within_one_disk(path, target):
        if path.is_relative_to(tmp_path / "cache"):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", within_one_disk)


def test_by_default_it_is_the_platforms_and_private(tmp_path, monkeypatch):
    monkeypatch.delenv("ASPECT_FSL_DATA")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "share"))
    assert data_folder().is_relative_to(tmp_path)
    assert (data_folder().name, data_folder().stat().st_mode & 0o777) == ("aspect-fsl", 0o700)


def test_emptying_the_cache_loses_nothing(photos, cached, tmp_path, command):
    index = Index(cached)
    expected = index.rows(), index.aspects()
    command("cache", "--clear")
    shutil.rmtree(tmp_path / "cache")
    for place in (photos, cached):
        assert (Index(place).rows(), Index(place).aspects()) == expected


def test_a_moved_index_finds_its_pictures_and_follows_their_folder(photos, cached, tmp_path):
    rows = build_index(photos, cached).rows()
    assert Index(photos).folder == photos
    adopt_index(renamed := photos.rename(tmp_path / "renamed"), None)
    assert Index(renamed).rows() == rows


def test_a_moved_index_of_version_2_finds_its_pictures(photos, tmp_path):
    place = tmp_path / "cache/indexes" / index_of(photos).name
    file = shutil.copytree(STORED / "v2/index", place) / "index.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"folder": "../../../photos"}))
    assert Index(photos).folder == photos


@pytest.mark.usefixtures("other_disk")
def test_a_move_to_another_disk_goes_on_wherever_it_was_cut_short(photos, cached, monkeypatch):
    whole, target = contents(cached), data_folder() / "indexes" / cached.name
    for last in count(1):
        steps = count(1)

        def stopping(step, steps=steps, last=last):
            def call(*given, **options):
                if next(steps) >= last:
                    raise KeyboardInterrupt
                return step(*given, **options)

            return call

        with monkeypatch.context() as patch:
            for owner, name in ((shutil, "copyfile"), (Path, "replace"), (Path, "unlink")):
                patch.setattr(owner, name, stopping(getattr(owner, name)))
            try:
                move_out_of_cache()
                break
            except KeyboardInterrupt:
                assert whole in (contents(cached), contents(target))
        assert (index_of(photos), contents(target), cached.exists()) == (target, whole, False)
        assert list(target.parent.glob("[!.]*")) == [target]
        shutil.move(target, cached)
    assert last > 2 * len(whole)


@pytest.mark.usefixtures("other_disk")
def test_several_at_once_move_it_once(photos, cached):
    whole = contents(cached)
    with ThreadPoolExecutor(4) as pool:
        (target,) = set(pool.map(index_of, [photos] * 4))
    assert (contents(target), list(data_folder().glob("indexes/[!.]*"))) == (whole, [target])


def test_one_at_the_target_stays_and_the_caches_is_kept_beside_it(photos, cached):
    target = shutil.copytree(STORED / "v4/index", data_folder() / "indexes" / cached.name)
    with pytest.warns(UserWarning, match="Both are kept.*-from-cache-1"):
        assert index_of(photos) == target
    assert contents(target) == contents(STORED / "v4/index")
    assert contents(Path(f"{target}-from-cache-1")) == contents(STORED / "v3/index")


@pytest.mark.usefixtures("other_disk")
def test_one_that_cannot_move_is_used_where_it_is(photos, cached, monkeypatch):
    with FileLock(cached / ".building"), pytest.warns(UserWarning, match="another process"):
        assert index_of(photos) == cached

    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(shutil, "copyfile", full)
    with pytest.warns(UserWarning, match="No space.*do not empty the cache"):
        assert index_of(photos) == cached
    assert contents(cached) == contents(STORED / "v3/index")
