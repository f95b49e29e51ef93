import numpy as np
import pandas as pd
import pytest

from aspect_fsl import InputError
from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.splits import split_images, split_within


def catalog(contents, **columns):
    table = pd.DataFrame(columns, dtype=object)
    return Catalog("c", list(map(str, contents)), [str(each).encode() for each in contents], table)


def test_a_holdout_keeps_whole_values_apart():
    groups = np.arange(100) % 10
    splits = split_images(catalog(range(100), group=list(map(str, groups))), "group", 0)
    assert [len(set(groups[ids])) for ids in splits.values()] == [6, 2, 2]
    assert [len(ids) for ids in splits.values()] == [60, 20, 20]


def test_two_values_hold_one_out_and_validate_on_images():
    groups = np.arange(100) % 2
    splits = split_images(catalog(range(100), group=list(map(str, groups))), "group", 0)
    assert [len(ids) for ids in splits.values()] == [40, 10, 50]
    assert len(set(groups[splits["test"]])) == 1


def test_copies_of_a_file_stay_in_one_split():
    contents = np.arange(100) // 2
    for holdout in (None, "group"):
        splits = split_images(catalog(contents, group=[str(n % 5) for n in range(100)]), holdout, 0)
        seen = [set(contents[ids]) for ids in splits.values()]
        assert sum(map(len, seen)) == len(set.union(*seen)) == 50


def test_the_tables_own_splits_are_kept():
    splits = split_images(catalog(range(30), split=["Train"] * 20 + ["test"] * 10), None, 0)
    assert splits["test"].tolist() == list(range(20, 30))
    assert (len(splits["train"]), len(splits["validation"])) == (16, 4)


def grouped(groups, **columns):
    """Different pictures, of which those in one group are look-alikes."""
    found = catalog(range(len(groups)), **{key: list(map(str, e)) for key, e in columns.items()})
    vars(found).update(copies=np.arange(len(groups)), contents=np.array(groups))
    return found


def places(splits, count):
    """Each picture's split. It fails unless each is in exactly one."""
    assert sorted(np.concatenate(list(splits.values()))) == list(range(count))
    return np.array(
        [next(n for n, e in enumerate(splits.values()) if id in e) for id in range(count)]
    )


def drawn(way, groups, classes, seed):
    pictures = grouped(groups, label=classes)
    if way == "within":
        return places(split_within(pictures, np.array(classes), seed), len(groups))
    return places(split_images(pictures, "label" if way == "holdout" else None, seed), len(groups))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("way", ["within", "holdout", "at random"])
@pytest.mark.parametrize("seed", range(3))
def test_look_alikes_with_different_labels_stay_together_and_none_is_dropped(way, seed):
    classes = np.arange(120) // 12
    # Each of the first class has a look-alike in the second, and the third comes in threes.
    groups = np.r_[np.arange(24) % 12, 24 + np.arange(12) // 3, 36:120]
    place = drawn(way, groups, classes, seed)
    assert pd.Series(place).groupby(groups).nunique().max() == 1
    per_class = pd.Series(place).groupby(classes).nunique()
    assert way == "at random" or set(per_class) == {3 if way == "within" else 1}


@pytest.mark.parametrize("way", ["within", "holdout", "at random"])
def test_a_group_that_is_most_of_the_collection_is_parted_and_a_small_one_is_not(way):
    classes, groups = np.arange(62) % 5, np.r_[[0] * 60, 1, 1]
    classes[-1] = classes[-2]
    with pytest.warns(UserWarning, match="60 pictures differ from others only in a part"):
        place = drawn(way, groups, classes, 0)
    assert np.bincount(place).min() >= 8
    assert place[-1] == place[-2]


def test_a_class_that_is_one_group_is_still_trained_and_tested():
    classes = np.arange(100) // 10
    with pytest.warns(UserWarning, match="10 pictures differ"):
        place = drawn("within", np.r_[[0] * 10, 5 + np.arange(90) // 2], classes, 0)
    assert np.bincount(place[:10]).tolist() == [6, 2, 2]


@pytest.mark.parametrize("seed", range(3))
def test_a_drawn_validation_split_has_every_class(seed):
    classes = np.r_[[0] * 30, [1] * 7, [2] * 7, 0, 1, 2]
    pictures = grouped(range(47), split=["train"] * 44 + ["test"] * 3)
    splits = split_within(pictures, classes, seed)
    assert np.bincount(classes[splits["validation"]]).tolist() == [6, 2, 2]
    assert splits["test"].tolist() == [44, 45, 46]


def test_a_training_copy_of_a_test_picture_joins_the_test():
    pictures = catalog([*range(25), 0], split=["train"] * 20 + ["test"] * 6)
    with pytest.warns(UserWarning, match=r"1 pictures are copies .* of test pictures \(0\)"):
        splits = split_images(pictures, None, 0)
    assert splits["test"].tolist() == [0, *range(20, 26)]
    assert len(places(splits, 26)) == 26


def test_a_split_that_only_repeats_the_training_one_is_drawn_anew_or_refused():
    twice = [*range(20), *range(20)]
    splits = split_images(catalog(twice, split=["train"] * 20 + ["val"] * 20), None, 0)
    assert [len(each) for each in splits.values()] == [24, 8, 8]
    with pytest.raises(InputError, match=r"Every training picture .* has a copy in its test split"):
        split_images(catalog(twice, split=["train"] * 20 + ["test"] * 20), None, 0)


def test_the_users_splits_stand_where_all_pictures_look_alike():
    pictures = grouped([0] * 30, split=["train"] * 20 + ["test"] * 10)
    with pytest.warns(UserWarning, match="only true copies stay together"):
        splits = split_within(pictures, np.arange(30) % 2, 0)
    assert splits["test"].tolist() == list(range(20, 30))


@pytest.mark.parametrize("rest", ["", "learn", "dev"])
def test_test_pictures_are_held_out_though_no_split_is_called_train(rest):
    splits = split_images(
        catalog(range(30), split=[rest] * 20 + ["test"] * 10, x=["x"] * 30), None, 0
    )
    assert splits["test"].tolist() == list(range(20, 30))
