"""What the user gave is read as it was written, or not at all; and only damage is called damage."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np
import pytest
from pictures import disc
from safetensors.numpy import load
from toys import small_model, write_toys

from aspect_fsl import Index, InputError, build_index
from aspect_fsl.data import sqlite_files
from aspect_fsl.stores import store_at
from aspect_fsl.stores.batch import ADDED
from aspect_fsl.stores.folder.salvage import salvage
from aspect_fsl.stores.folder.table import read_table

pytestmark = pytest.mark.filterwarnings("ignore:.*labels")
STORED = Path(__file__).parents[1] / "stored"
BLUE, RED, GONE = (f"images/{each}-small-left-0-0.png" for each in ("blue", "red", "green"))
DAMAGED = r"(?s)given\.sqlite.* is damaged .*restore it from a backup.*--overwrite"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("given")
    index = build_index(write_toys(folder / "toys", 1, 1), folder / "index", model=small_model())
    index.add("upload.png", disc("red"), {"colour": "pink"})
    index.update(BLUE, {"note": "my own words"})
    index.remove(GONE)
    index.define("hue", labels={BLUE: "sky", RED: "rose"})
    index.define("shown", examples=[BLUE, RED])
    return folder


@pytest.fixture
def file(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy") / "index/given.sqlite"


def everything(file):
    with store_at(file.parent).remains() as view:
        pictures = view.pictures()
        copies = [view.copy_of(each.hash) for each in pictures if each.stamp == ADDED]
        return pictures, dict(view.aspects), copies, view.settings


def flipped(content, bit):
    changed = bytearray(content)
    changed[bit // 8] ^= 1 << bit % 8
    return changed


def damages(content, count):
    """Bits anywhere, in the header and schema, and among the rows and their pointers; and cuts."""
    rng, pages = np.random.default_rng(0), np.frombuffer(content, np.uint8)[: 8 * 4096]
    places = [rng.integers(len(content), size=count), rng.integers(100, size=count // 4)]
    places.append(rng.choice(np.flatnonzero(pages), count))
    for place in np.concatenate(places).tolist():
        yield flipped(content, 8 * place + int(rng.integers(8)))
    for size in (0, 50, 4096, len(content) - 1, *rng.integers(len(content), size=count // 10)):
        yield content[:size]


def overwrite(file):
    with pytest.warns(UserWarning, match=r"given\.sqlite was damaged") as caught:
        index = build_index(file.parents[1] / "toys", file.parent, overwrite=True)
    return index, next(text for each in caught if "was damaged" in (text := str(each.message)))


def flip_in(file, text):
    content = file.read_bytes()
    file.write_bytes(changed := flipped(content, 8 * content.index(text) + 1))
    return changed


def test_a_flipped_bit_or_a_cut_gives_the_right_data_or_names_the_file(file):
    right, refused = everything(file), []
    for content in damages(file.read_bytes(), 200):
        file.write_bytes(content)
        try:
            assert everything(file) == right
        except InputError as error:
            refused.append(str(error))
    assert len(refused) > 200
    assert all("given.sqlite" in each and "restore it from a backup" in each for each in refused)


@pytest.mark.parametrize("count", [12, pytest.param(200, marks=pytest.mark.slow)])
def test_whatever_is_saved_is_right_and_whatever_is_lost_is_told(file, count):
    pictures, aspects, copies, settings = everything(file)
    for content in damages(file.read_bytes(), count):
        file.write_bytes(content)
        report = salvage(file, settings)
        (kept,) = file.parent.glob("damaged-*")
        assert (kept.read_bytes(), kept.name in report) == (content, True)
        kept.unlink()
        saved, own, own_copies, own_settings = everything(file)
        assert all(each == pictures[each.id] or not (each.name or each.present) for each in saved)
        assert all(own[name] == aspects[name] or "Fitted again" in report for name in own)
        assert set(own_copies) <= {*copies, None}
        assert own_settings.next_id == settings.next_id
        if (saved, own.keys(), own_copies) != (pictures, aspects.keys(), copies):
            assert "Lost: nothing" not in report


def test_a_reader_that_catches_up_notices_damage_too(file):
    reader = Index(file.parent)
    Index(file.parent).update(RED, {"note": "written later"})
    flip_in(file, b"written later")
    with pytest.raises(InputError, match=DAMAGED):
        reader.rows()


def test_a_page_from_before_the_last_write_is_noticed(file):
    old = file.read_bytes()
    Index(file.parent).update(BLUE, {"note": "my new words"})
    new = bytearray(file.read_bytes())
    start = new.index(b"my new words") // 4096 * 4096
    new[start : start + 4096] = old[start : start + 4096]
    file.write_bytes(new)
    with pytest.raises(InputError, match=DAMAGED):
        Index(file.parent)


def test_overwrite_loses_only_the_damaged_row_and_says_so(file):
    damaged = flip_in(file, b"my own words")
    with pytest.raises(InputError, match=DAMAGED):
        build_index(file.parents[1] / "toys", file.parent)
    index, report = overwrite(file)
    assert "Saved: 2 aspects, 1 added pictures" in report
    assert f"of 1 pictures (such as {BLUE})" in report
    assert [each.read_bytes() for each in file.parent.glob("damaged-*")] == [damaged]
    rows = {each["file_name"]: each["row"] for each in index.rows()}
    assert (GONE in rows, rows["upload.png"]["colour"]) == (False, "pink")
    assert not rows[BLUE].get("note")
    assert index.label("hue").query("given").file_name.tolist() == [RED]


def test_labels_outlast_damage_to_what_was_fitted_to_them(file):
    content = everything(file)[1]["hue"]
    floats = (each for each in load(content).values() if each.dtype == np.float32)
    flip_in(file, max(floats, key=lambda each: len(np.unique(each))).tobytes()[64:80])
    index, report = overwrite(file)
    assert "Fitted again from what you gave: hue. Lost: nothing." in report
    assert index.label("hue").query("given").value.tolist() == ["sky", "rose"]


@pytest.mark.parametrize(
    "text", [b"SQLite format", b"CREATE TABLE pictures", b'"token"', b"\x01\x01\x00@  "]
)
def test_damage_to_the_header_schema_or_settings_loses_nothing(file, text):
    before = everything(file)[:3]
    flip_in(file, text)
    rows = overwrite(file)[0].rows(where={"note": "my own words"})
    assert (len(rows), everything(file)[1:3]) == (1, before[1:])


def test_a_flipped_bit_in_the_table_is_never_read(file):
    (table,) = file.parent.glob("table-*")
    content, rng = table.read_bytes(), np.random.default_rng(0)

    def cells():
        return (found := read_table(table)) and {k: (c, list(e)) for k, (c, e) in found.items()}

    right = cells()
    for bit in rng.integers(8 * len(content), size=300).tolist():
        table.write_bytes(flipped(content, bit))
        assert cells() in (None, right)


def test_version_3_is_read_as_it_is_and_gets_checksums_at_its_first_write(tmp_path):
    file = shutil.copytree(STORED / "v3", tmp_path / "copy") / "index/given.sqlite"
    before, reader = everything(file), Index(file.parent)
    assert file.read_bytes() == (STORED / "v3/index/given.sqlite").read_bytes()
    Index(file.parent).update(name := reader.rows()[0]["file_name"], {})
    assert everything(file) == before
    reader.update(name, {"note": "since version 4"})
    flip_in(file, b"since version 4")
    with pytest.raises(InputError, match=DAMAGED):
        Index(file.parent)


def test_version_3_is_saved_though_it_cannot_be_verified(tmp_path):
    file = shutil.copytree(STORED / "v3", tmp_path / "copy") / "index/given.sqlite"
    before, content = everything(file), file.read_bytes()
    # The pages of the schema, of the settings, and of the aspects' names.
    for page, lost in [(0, "nothing."), (2, "its list of contents"), (4, "nothing.")]:
        file.write_bytes(content[: 4096 * page] + bytes(4096) + content[4096 * (page + 1) :])
        assert f"Lost: {lost}" in salvage(file, before[3])
        assert everything(file)[:3] == before[:3]
    for damaged in damages(content, 12):
        file.write_bytes(damaged)
        report = salvage(file, before[3])
        assert everything(file)[:3] == before[:3] or "more may be missing" in report


def test_damage_to_version_3_gives_no_traceback(tmp_path):
    file = shutil.copytree(STORED / "v3/index", tmp_path / "index") / "given.sqlite"
    for content in damages(file.read_bytes(), 100):
        file.write_bytes(content)
        try:
            everything(file)
        except InputError as error:
            assert str(file.parent) in str(error)  # noqa: PT017


@pytest.mark.parametrize(
    ("path", "address"),
    [
        (PureWindowsPath(r"\\nas\photos\a b.db"), "file:////nas/photos/a%20b.db"),
        (PureWindowsPath(r"C:\50%\#1.db"), "file:///C:/50%25/%231.db"),
        (PurePosixPath("/why?/é.db"), "file:///why%3F/%C3%A9.db"),
    ],
)
def test_an_address_has_no_host_and_escapes_its_path(path, address):
    assert sqlite_files.uri(path, "ro") == f"{address}?mode=ro"


@pytest.mark.parametrize("version", ["v2", "v3-feed"])
def test_an_index_opens_under_any_name_and_by_a_path_like_a_shares(tmp_path, version):
    folder = shutil.copytree(STORED / version, tmp_path / "50%41 #1?mode=ro")
    index = Index(f"/{folder}/index")
    index.update(name := index.rows()[0]["file_name"], {"note": "kept"})
    assert Index(folder / "index").rows(where={"note": "kept"})[0]["file_name"] == name


@pytest.mark.parametrize("version", ["v2", "v3"])
@pytest.mark.parametrize(
    ("kind", "when"),
    [
        ("SQLITE_ERROR", "opening"),
        *((f"SQLITE_{e}", "reading") for e in ("CANTOPEN", "BUSY", "FULL", "IOERR_LOCK", "PERM")),
    ],
)
def test_a_file_that_cannot_be_used_is_not_damaged_and_stays(
    tmp_path, monkeypatch, version, kind, when
):
    error = sqlite3.OperationalError("it failed")
    error.sqlite_errorname = kind

    class Failing(sqlite3.Connection):
        def __init__(self, *given, **options):
            if when == "opening":
                raise error
            super().__init__(*given, **options)

        def execute(self, *_):
            raise error

    folder = shutil.copytree(STORED / version, tmp_path / "copy")
    rows, names, connect = (
        Index(folder / "index").rows(),
        os.listdir(folder / "index"),
        sqlite3.connect,
    )
    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", lambda *e, **k: connect(*e, **k, factory=Failing))
        with pytest.raises((OSError, InputError), match=r"\.sqlite") as caught:
            build_index(folder / "gallery", folder / "index", overwrite=True)
    assert not any(word in str(caught.value) for word in ("damaged", "--overwrite", "backup"))
    assert {each for each in os.listdir(folder / "index") if each[0] != "."} == set(names)
    assert Index(folder / "index").rows() == rows


def test_a_later_releases_file_is_not_taken_for_a_damaged_one(file):
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript("PRAGMA user_version = 5; ALTER TABLE pictures ADD more")
    with pytest.raises(InputError, match=r"format version 5.*upgrade aspect-fsl"):
        build_index(file.parents[1] / "toys", file.parent, overwrite=True)
    assert not list(file.parent.glob("damaged-*"))
