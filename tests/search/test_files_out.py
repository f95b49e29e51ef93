import pytest

from aspect_fsl import Index, InputError

QUERY = "images/blue-large-left-0-0.png"


def files(folder):
    return {
        e.relative_to(folder).as_posix(): e.read_bytes() for e in folder.rglob("*") if e.is_file()
    }


@pytest.mark.parametrize("link", [False, True])
def test_nothing_is_replaced_and_a_second_run_adds_nothing(place, tmp_path, link):
    index = Index(place)
    (out := tmp_path / "out").mkdir()
    (out / "blue-large-left-0-0.png").write_bytes(b"mine")
    (out / "blue-large-left-0-0 (2).png").symlink_to(tmp_path / "nowhere")
    paths = index.copy_files([QUERY], out, link=link)
    assert paths == index.copy_files([QUERY], out, link=link)
    assert paths[QUERY].is_symlink() == link
    assert files(out) == {
        "blue-large-left-0-0.png": b"mine",
        "blue-large-left-0-0 (3).png": (index.folder / QUERY).read_bytes(),
    }
    assert not (tmp_path / "nowhere").exists()


def test_a_value_is_never_a_path_and_no_two_share_a_folder(place, rows, tmp_path):
    values = [
        "..",
        "../up",
        str(tmp_path / "abs"),
        "a/b",
        "a_b",
        "A_b",
        "C:\\x",
        "CON",
        "",
        "é" * 300,
    ]
    values += [".git", "a\0b", 3, None]
    paths = Index(place).copy_files(dict(zip(rows.Photo, values, strict=False)), tmp_path / "out")
    folders = [each.parent for each in paths.values()]
    assert {each.resolve().parent for each in folders} == {tmp_path / "out"}
    assert len({each.name.casefold() for each in folders}) == len(values) - 1
    assert [folders[each].name for each in (0, 7, 8, 10, 12)] == [
        "__",
        "_CON",
        "no value",
        "_git",
        "3",
    ]


def test_a_wrong_name_or_folder_copies_nothing(place, tmp_path):
    with pytest.raises(InputError, match=r"styles\.csv"):
        Index(place).copy_files([QUERY, "styles.csv"], tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="in the way"):
        Index(place).copy_files([QUERY], tmp_path / "shop/styles.csv")


def test_an_added_picture_is_written_from_its_copy(place, tmp_path):
    (index := Index(place)).add("new/one.png", tmp_path / "shop" / QUERY)
    with pytest.warns(UserWarning, match="no file here"):
        index.copy_files(["new/one.png"], tmp_path / "out", link=True)
    assert files(tmp_path / "out")["one.jpg"].startswith(b"\xff\xd8")
