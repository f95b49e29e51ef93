"""Whatever users do, in whatever order, each store says what a dict would."""

import io
import shutil
from itertools import count

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from PIL import Image
from toys import small_model

from aspect_fsl import Index, build_index

pytestmark = pytest.mark.filterwarnings("ignore")
NUMBERS = count()
WHICH = st.integers(0, 99)
ROWS = st.dictionaries(
    st.sampled_from(["shelf", "note"]), st.sampled_from(["a", "é'b", None]), min_size=1
)


def new_content():
    blocks = np.random.default_rng(next(NUMBERS)).integers(0, 256, (4, 4, 3), np.uint8)
    Image.fromarray(blocks.repeat(8, 0).repeat(8, 1)).save(file := io.BytesIO(), "png")
    return file.getvalue()


class Users(RuleBasedStateMachine):
    """
    Attributes:
        files: What the folder holds, by name: a picture's number, and its content.
        pictures: What the index should hold, by number: its name, content and row, and whether it was added.
        labels: By number, once they are defined. They outlast their pictures.
    """

    def __init__(self, folder, place, model):
        super().__init__()
        self.folder, self.place, self.model = folder, place, model
        self.files, self.pictures, self.labels, self.absent = {}, {}, {}, {}
        for _ in range(4):
            self.put_file()
        self.index()
        self.writer, self.watcher = Index(place), Index(place)

    def one(self, which):
        return self.pictures[sorted(self.pictures)[which % len(self.pictures)]]

    def one_file(self, which):
        return sorted(self.files)[which % len(self.files)]

    def write(self, name, number):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(content := new_content())
        self.files[name] = number, content

    @rule()
    def put_file(self):
        self.write(f"{(number := next(NUMBERS)) % 3}/{number}.png", number)

    @rule(which=WHICH)
    def edit_and_index(self, which):
        self.index()
        number, content = self.files[name := self.one_file(which)]
        self.files[name] = number, content + b"metadata"
        (self.folder / name).write_bytes(self.files[name][1])
        self.index()

    @rule(which=WHICH)
    def replace_and_index(self, which):
        self.index()
        self.write(self.one_file(which), next(NUMBERS))
        self.index()

    @rule(which=WHICH)
    def rename(self, which):
        old, new = self.one_file(which), f"é {next(NUMBERS)}.png"
        (self.folder / old).rename(self.folder / new)
        self.files[new] = self.files.pop(old)

    @rule(first=WHICH, second=WHICH)
    def swap_names(self, first, second):
        names = self.one_file(first), self.one_file(second)
        for name, file in zip(names, [self.files[each] for each in names[::-1]], strict=True):
            self.files[name] = file
            (self.folder / name).write_bytes(file[1])

    @precondition(lambda self: len(self.files) > 2)
    @rule(which=WHICH)
    def delete_file(self, which):
        (self.folder / (name := self.one_file(which))).unlink()
        del self.files[name]

    @rule()
    def index(self):
        build_index(self.folder, self.place, model=None if self.pictures else self.model)
        known = self.absent | self.pictures
        self.pictures = {number: each for number, each in self.pictures.items() if each["added"]}
        for name, (number, content) in self.files.items():
            new = {"name": name, "content": content, "added": False, "number": number}
            self.pictures[number] = known.get(number, {"row": {}}) | new
        self.absent = {number: known[number] for number in known.keys() - self.pictures.keys()}

    @rule(row=ROWS)
    def add(self, row):
        number, content = next(NUMBERS), new_content()
        self.writer.add(name := f"{number % 3}/upload {number}", content, row)
        self.pictures[number] = {
            "name": name,
            "content": content,
            "row": row,
            "added": True,
            "number": number,
        }

    @rule(which=WHICH, row=ROWS)
    def update(self, which, row):
        self.writer.update((picture := self.one(which))["name"], row)
        picture["row"] = picture["row"] | row

    @precondition(lambda self: len(self.pictures) > 2)
    @rule(which=WHICH)
    def remove(self, which):
        self.writer.remove((picture := self.one(which))["name"])
        self.absent[picture["number"]] = self.pictures.pop(picture["number"]) | {"row": {}}

    @rule(which=WHICH)
    def define(self, which):
        chosen = {"cat": self.one(which), "dog": self.one(which + 1)}
        self.writer.define("pet", labels={each["name"]: value for value, each in chosen.items()})
        self.labels = {each["number"]: value for value, each in chosen.items()}

    @rule()
    def reopen(self):
        self.writer = Index(self.place)

    @invariant()
    def agrees(self):
        pictures = sorted(self.pictures.values(), key=lambda each: each["name"])
        on_shelf = [each["name"] for each in pictures if each["row"].get("shelf") == "a"]
        for index in (self.writer, self.watcher):
            assert len(index) == len(pictures)
            assert [(each["file_name"], filled(each["row"])) for each in index.rows()] == [
                (each["name"], filled(each["row"])) for each in pictures
            ]
            if on_shelf:
                assert [each["file_name"] for each in index.rows(where={"shelf": "a"})] == on_shelf
        for each in (pictures[0], pictures[-1]):
            (hit,) = self.watcher.search(each["content"], top_k=1)
            assert (hit["file_name"], hit["distance"]) == (each["name"], pytest.approx(0, abs=1e-6))
        if self.labels:
            given = self.watcher.label("pet").query("given")
            assert dict(zip(given.file_name, given.value, strict=True)) == {
                each["name"]: self.labels[each["number"]]
                for each in pictures
                if each["number"] in self.labels
            }


def filled(row):
    return {heading: cell for heading, cell in row.items() if cell}


@pytest.mark.parametrize("store", ["folder", pytest.param("postgres", marks=pytest.mark.slow)])
def test_any_order_of_changes(store, request, tmp_path):
    model = small_model()

    def users():
        shutil.rmtree(tmp_path / "pictures", ignore_errors=True)
        name = f"index{next(NUMBERS)}"
        url = store == "postgres" and f"{request.getfixturevalue('postgres').url}#{name}"
        return Users(tmp_path / "pictures", url or tmp_path / name, model)

    run_state_machine_as_test(
        users,
        settings=settings(max_examples=6 if store == "folder" else 10, stateful_step_count=20),
    )
