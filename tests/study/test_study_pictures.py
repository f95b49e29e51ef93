"""A study's answers stay with the pictures that were shown."""

import shutil
from collections import Counter

import pytest
from PIL import Image

from aspect_fsl import build_index
from aspect_fsl.aspects.triplets import triplet_names
from aspect_fsl.data.answer_store import AnswerStore
from aspect_fsl.data.study_pictures import locate
from aspect_fsl.search.triplets import triplet_ids
from aspect_fsl.sources import open_checked


@pytest.fixture
def changed(toys, command, tmp_path):
    """An answered study, in whose folder all is saved again, larger, and one name has another picture."""
    folder, file = shutil.copytree(toys, tmp_path / "toys"), tmp_path / "a.sqlite"
    command("study", folder, "--answers", file, "--aspects", "colour,size,side", "--simulate", 12)
    store = AnswerStore(file)
    taken = Counter(each.query for each in store.questions).most_common(1)[0][0]
    for own, (name, _) in store.images.items():
        with Image.open(folder / name) as image:
            new = image.rotate(180) if own == taken else image
            new.resize((96, 96), Image.Resampling.BICUBIC).save(folder / name, "jpeg", quality=90)
    return store, folder, taken


def test_a_picture_that_is_saved_again_keeps_its_answers_and_another_gets_none(changed):
    store, folder, taken = changed
    with pytest.warns(UserWarning, match="replaced by other pictures"):
        found = locate(store, catalog := open_checked(folder))
    assert {own: catalog.file_names[id] for own, id in found.items()} == {
        own: name for own, (name, _) in store.images.items() if own != taken
    }


def test_the_same_holds_for_an_aspect_from_a_study(changed, trained, tmp_path):
    store, folder, taken = changed
    index = build_index(folder, tmp_path / "index", model=trained)
    with index._collection.now() as now, pytest.warns(UserWarning, match="other pictures as"):
        ids = triplet_ids(now, store.path)
    assert len(ids) == sum(store.images[taken][0] not in e for e in triplet_names(store.path))


def test_a_study_with_no_fingerprints_goes_by_names_and_says_so(changed):
    store, folder, _ = changed
    with store.transaction() as connection:
        connection.execute("DELETE FROM fingerprints")
    with pytest.warns(UserWarning, match="older release"):
        assert locate(store, open_checked(folder)).keys() == store.images.keys()
