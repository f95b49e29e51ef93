import json
import os
import shutil
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from pictures import P3_SCARLET, disc, display_p3, icon
from PIL import Image
from toys import COLOURS, SIZES, about, small_model, toy
from transformers import pipeline

from aspect_fsl import Index, InputError, build_index
from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.content import content_hash


def examples_of(toys, aspect):
    return [toy(toys, **{aspect: value}) for value in {"colour": COLOURS, "size": SIZES}[aspect]]


@pytest.mark.parametrize(
    "settings", [{}, {"alignment_weight": 0.5}, {"traversal": "deepset", "pooling": "none"}]
)
@pytest.mark.parametrize("aspect", ["colour", None])
def test_search_is_exact_among_near_duplicates(
    gallery, toys, tmp_path, monkeypatch, settings, aspect
):
    pixels = np.array(Image.open(toy(toys)))
    for step in range(1, 9):
        pixels[0, step] += 1
        Image.fromarray(pixels).save(gallery / f"near-{step}.png")
    monkeypatch.setattr("aspect_fsl.aspects.scan.VALUES_PER_CHUNK", 1000)
    model, files = small_model(**settings), sorted(gallery.iterdir())
    examples = examples_of(toys, aspect) if aspect else []
    hits = build_index(gallery, tmp_path / "index", model=model).search(
        toy(toys), examples, top_k=12
    )
    ranking = pipeline("aspect-matching", model=model)(
        {"query": toy(toys), "candidates": files, "examples": examples}
    )
    exact = {files[hit["index"]].name: hit["distance"] for hit in ranking[:12]}
    assert {hit["file_name"]: hit["distance"] for hit in hits} == pytest.approx(
        exact, rel=1e-2, abs=1e-9
    )
    assert [hit["distance"] for hit in hits] == sorted(hit["distance"] for hit in hits)


@pytest.mark.parametrize(("aspect", "value"), [("colour", "blue"), ("size", "large")])
def test_examples_or_a_name_choose_the_aspect_without_encoding_the_gallery(
    index, toys, encoded, aspect, value
):
    query, examples = toy(toys, "blue", "large"), examples_of(toys, aspect)
    for hits in (index.search(query, examples), index.search(query, aspect=aspect.upper())):
        assert all(value in hit["file_name"] for hit in hits)
    assert sum(encoded) == 5
    assert index.read_aspect(examples) == aspect


def test_indexing_again_encodes_only_what_changed(index, gallery, toys, tmp_path, encoded):
    first, second, third = sorted(gallery.iterdir())[:3]
    first.unlink()
    second.rename(gallery / "moved é.PNG")
    times = third.stat()
    shutil.copy(toys / "images/red-large-left-3-0.png", third)
    os.utime(third, ns=(times.st_atime_ns, times.st_mtime_ns))
    shutil.copy(toys / "images/red-large-left-4-0.png", gallery / "new.png")
    updated = build_index(gallery, tmp_path / "index")
    assert sum(encoded) == 2
    assert {hit["file_name"] for hit in updated.search(third, top_k=99)} == set(os.listdir(gallery))
    for file in (third, gallery / "moved é.PNG", gallery / "new.png"):
        assert updated.search(file, top_k=1) == [
            {"file_name": file.name, "distance": pytest.approx(0, abs=1e-6), "score": ANY}
        ]


def test_a_killed_run_leaves_the_old_index_and_resumes(
    index, gallery, toys, tmp_path, encoded, monkeypatch
):
    before = index.search(toy(toys))
    for image in toys.glob("images/*-1-*.png"):
        shutil.copy(image, gallery)
    read = Catalog.pixels

    # By the picture and not by a count of calls, since batches run side by side in any order.
    def dying(self, id, *reading):
        if id >= 16:
            raise KeyboardInterrupt
        return read(self, id, *reading)

    with monkeypatch.context() as patch:
        patch.setattr("aspect_fsl.encoding.features.PIXELS_PER_BATCH", 8 * 32 * 32)
        patch.setattr(Catalog, "pixels", dying)
        with pytest.raises(KeyboardInterrupt):
            build_index(gallery, tmp_path / "index")
    assert Index(tmp_path / "index").search(toy(toys)) == about(before)
    encoded.clear()
    assert len(build_index(gallery, tmp_path / "index")) == 72
    assert sum(encoded) == 36 - 16


def test_an_index_outlives_its_model_and_gallery_and_can_move(index, gallery, toys, tmp_path):
    before = index.search(toy(toys))
    shutil.rmtree(gallery)
    moved = Index((tmp_path / "index").rename(tmp_path / "elsewhere"))
    assert moved.search(toy(toys)) == about(before)


def test_another_model_folder_or_writer_is_refused(index, gallery, toys, trained, tmp_path):
    path = tmp_path / "index"
    assert len(build_index(gallery, path, model=trained)) == 36
    with pytest.raises(InputError, match="another model"):
        build_index(gallery, path, model=small_model())
    with pytest.raises(InputError, match="is of the folder"):
        build_index(toys, path)
    with FileLock(path / ".lock"), pytest.raises(InputError, match="Another process"):
        build_index(gallery, path)
    with pytest.raises(InputError, match="other files"):
        build_index(gallery, gallery, model=trained)
    assert (
        build_index(gallery, path, model=small_model(), overwrite=True).model.config.provenance
        is None
    )


def test_a_gallery_that_holds_its_own_index_is_still_a_folder_of_images(gallery, trained, command):
    build_index(gallery, gallery / "index", model=trained)
    assert "36 readable images" in command("inspect", gallery)


def test_a_bad_file_is_named_before_any_encoding_or_skipped(gallery, trained, tmp_path, encoded):
    (gallery / "zz.jpg").write_text("not a picture")
    with pytest.raises(InputError, match=r"zz\.jpg.*--skip-unreadable"):
        build_index(gallery, tmp_path / "index", model=trained)
    assert not encoded
    with pytest.warns(UserWarning, match=r"zz\.jpg"):
        assert (
            len(build_index(gallery, tmp_path / "index", model=trained, skip_unreadable=True)) == 36
        )


def test_a_file_that_is_cut_short_is_named_and_costs_no_work(gallery, trained, tmp_path, encoded):
    whole = next(gallery.iterdir()).read_bytes()
    for name in ("cut.png", "its copy.png"):
        (gallery / name).write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match=r"cut\.png.*1 more.*--skip-unreadable"):
        build_index(gallery, tmp_path / "index", model=trained)
    with pytest.warns(UserWarning, match=r"cut\.png|its copy\.png"):
        index = build_index(gallery, tmp_path / "index", model=trained, skip_unreadable=True)
    assert len(index) == sum(encoded) == 36


def test_the_commands_print_json_lines_and_draw(gallery, trained, toys, tmp_path, command, refusal):
    path = tmp_path / "index"
    assert "36 images" in command("index", gallery, "--output", path, "--model", trained)
    flags = [word for each in examples_of(toys, "size") for word in ("--example", each)]
    lines = command(
        "search", path, toy(toys), *flags, "--top_k", 3, "--json", "--plot", tmp_path / "a.png"
    )
    assert [list(json.loads(line)) for line in lines.splitlines()] == [
        ["file_name", "distance", "score"]
    ] * 3
    assert "in size (read from the examples)" in command("search", path, toy(toys), *flags)
    assert "in size" in command(
        "match", toy(toys), toy(toys), *flags, "--model", trained, "--plot", tmp_path / "b.png"
    )
    assert all(Image.open(tmp_path / name).width > 500 for name in ("a.png", "b.png"))
    assert "choose from colour, side, size" in refusal(
        "search", path, toy(toys), "--aspect", "smell"
    )
    assert "limit of 64" in refusal("search", path, toy(toys), *flags * 22)
    assert ".png" in refusal("search", path, toy(toys), "--plot", "a.doc")
    assert "no finished index" in refusal("search", gallery, toy(toys))


def test_examples_that_show_no_aspect_get_a_warning(index, toys):
    with pytest.warns(UserWarning, match="identical"):
        index.search(toy(toys), [toy(toys, "blue")] * 3)
    mixed = [toy(toys), toy(toys, "green", "medium", "right"), toy(toys, "blue", "large")]
    with pytest.warns(UserWarning, match="vary in colour, side, size at once"):
        assert index.read_aspect(mixed) is None


def test_its_own_file_names_need_no_encoding_and_no_gallery(index, gallery, toys, encoded):
    query, examples = toy(toys, "blue"), examples_of(toys, "colour")
    expected = index.search(query, examples)
    shutil.rmtree(gallery)
    encoded.clear()
    hits = index.search(os.path.basename(query), list(map(os.path.basename, examples)))
    assert hits == about(expected, abs=1e-3)
    assert not encoded
    with pytest.raises(InputError, match="no file_name of the index"):
        index.search("nowhere.png")


def test_it_grows_by_appending(index, gallery, toys, trained, tmp_path):
    (file,) = tmp_path.glob("index/embeddings-*.bin")
    before = file.read_bytes()
    for image in sorted(toys.glob("images/*-1-*.png"))[:10]:
        shutil.copy(image, gallery)
        grown = build_index(gallery, tmp_path / "index")
    assert file.read_bytes().startswith(before)
    assert file.stat().st_size == len(before) * 46 / 36
    fresh = build_index(gallery, tmp_path / "fresh", model=trained).search(toy(toys), top_k=99)
    assert grown.search(toy(toys), top_k=99) == about(fresh, abs=1e-3)


def test_an_unmounted_drive_is_named_and_returns_for_nothing(
    index, gallery, toys, tmp_path, encoded
):
    (drive := tmp_path / "drive").mkdir()
    shutil.copy(toys / "images/red-large-left-4-0.png", drive / "a.png")
    (gallery / "usb").symlink_to(drive)
    assert len(build_index(gallery, tmp_path / "index")) == 37
    drive.rename(tmp_path / "away")
    with pytest.warns(
        UserWarning, match=r"1 pictures are gone \(usb/a\.png\)|linked to nothing"
    ) as said:
        assert len(build_index(gallery, tmp_path / "index")) == 36
    assert len(said) == 2
    (tmp_path / "away").rename(drive)
    encoded.clear()
    assert (
        build_index(gallery, tmp_path / "index").search("usb/a.png")[0]["file_name"] == "usb/a.png"
    )
    assert not encoded


def test_an_open_index_works_after_another_process_rebuilt_it(index, gallery, toys, tmp_path):
    opened = Index(tmp_path / "index")
    rebuilt = build_index(gallery, tmp_path / "index", model=small_model(), overwrite=True)
    assert opened.search(toy(toys)) == rebuilt.search(toy(toys))


def test_of_a_version_1_index_only_what_it_misread_is_encoded_again(tmp_path, encoded):
    copy = shutil.copytree(Path(__file__).parents[1] / "stored/v1", tmp_path / "copy")
    gallery, (files,) = copy / "gallery", copy.glob("index/files-*")
    names = sorted(gallery.iterdir())
    disc(P3_SCARLET).save(names[0], icc_profile=display_p3())
    icon(255).save(names[1])
    Image.fromarray(np.arange(4096, dtype=np.uint16).reshape(64, 64)).save(names[2])
    icon(0).save(names[3])
    # As if version 1 had indexed these.
    pd.read_parquet(files).assign(hash=list(map(content_hash, names))).to_parquet(files)
    late = names[2].rename(tmp_path / "late.png")
    build_index(gallery, copy / "index")
    assert sum(encoded) == 2
    late.rename(names[2])
    for _ in range(2):
        updated = build_index(gallery, copy / "index")
        assert sum(encoded) == 3
    for name in names[:3]:
        assert updated.search(name)[0] == {
            "file_name": name.name,
            "distance": pytest.approx(0, abs=1e-6),
            "score": ANY,
        }
