"""What the names of a collection's folders say: each picture's split and class."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, takewhile

import pandas as pd

from aspect_fsl.data.listing import some
from aspect_fsl.data.split_names import (
    FILLER,
    SPLIT_COLUMN,
    SPLITS,
    TEST,
    TRAIN,
    beside_split,
    split_and_rest,
    split_named,
    words_of,
)
from aspect_fsl.data.tasks import NONE
from aspect_fsl.data.text import valid
from aspect_fsl.model.spelling import fold

# The names that lead to a folder.
Folder = tuple[str, ...]
LABEL = "label"
# A folder that only holds pictures, whatever they show.
HOLDER = re.compile(rf"{FILLER}|jpe?g|png|tiff?|unlabell?ed")
# Loaders that insist on class folders make people put a test's pictures into one.
NO_CLASS = re.compile("unknown|unsorted|unclassified|all|dummy")
MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    "|nov(ember)?|dec(ember)?"
)
DAY = "(mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|morning|afternoon|evening"
# A folder that says when or in which lot, or of whom, its pictures were taken.
BATCH = re.compile(
    r"(day|week|month|batch|lot|session|shoot|shift|run|round|take|part|set|fold|plate|site|cam(era)?"
    r"|exp(eriment)?|rep(licate)?|trial|patient|slide)"
    r"([ _-]*\d.*|[ _-]+[a-z])"
    r"|.*(?<!\d)(19|20)\d\d[ _.-]?[01]\d([ _.-]?[0-3]\d)?(?!\d).*|\d\d?[_.-]\d\d?[_.-]\d+|(19|20)\d\d"
    rf"|[\d _.-]*({MONTH}|{DAY})[\d _.-]*"
)
# What numbered classes are called, such as Omniglot's characters or WordNet's nouns.
NUMBERED_CLASS = re.compile(
    r"(sub ?)?(class|category|label|type)|character|species|grade|person|id|n"
)


def folder_columns(file_names: Sequence[str]) -> pd.DataFrame:
    """`label` and `split`, as far as the folders name them, and the `levels` that `attrs` lists."""
    folders = _folders(file_names)
    counts = Counter(folders)
    splits, paths = _parted(counts)
    paths = _unwrapped(paths, splits)
    inside = Counter(paths[each] for each in folders if paths[each])
    labels = _labels(inside) | {(): ""}
    rows = {
        each: {LABEL: labels[path], SPLIT_COLUMN: splits.get(each, "")}
        for each, path in paths.items()
    }
    levels = [f"level{number + 1}" for number in range(max(map(len, inside), default=0))]
    for each, path in paths.items() if len(levels) > 1 else ():
        rows[each] |= dict(zip(levels, path, strict=False))
    table = pd.DataFrame([rows[each] for each in folders], dtype=object).fillna("")
    if (table := table.loc[:, (table != "").any()]).empty:
        return pd.DataFrame()
    table.attrs["levels"] = levels
    strays = [name for name, each in zip(file_names, folders, strict=True) if not rows[each][LABEL]]
    if strays and LABEL in table:
        warnings.warn(
            f"{len(strays):,} pictures lie outside the class folders{' of the splits' * bool(splits)} "
            f"({some(strays)}), and have no class.",
            stacklevel=2,
        )
    return table


def with_folders_splits(table: pd.DataFrame, file_names: Sequence[str]) -> pd.DataFrame:
    """A table that names no splits gets those of its pictures' folders."""
    folders, own = _folders(file_names), set(table.get(SPLIT_COLUMN, ())) - {""}
    # The tables of subfolders have those names as their splits, such as seg_train.
    if any(split_named(each) != NONE for each in own) or not own <= set(chain(*set(folders))):
        return table
    splits, _ = _parted(Counter(folders))
    if len(set(splits.values())) < 2:
        return table
    cells = pd.Series([splits.get(each, "") for each in folders], table.index, dtype=object)
    return table.assign(**{SPLIT_COLUMN: cells})


def _folders(file_names: Iterable[str]) -> list[Folder]:
    return [tuple(valid(name).split("/")[:-1]) for name in file_names]


def _parted(counts: Mapping[Folder, int]) -> tuple[dict[Folder, str], dict[Folder, Folder]]:
    """The split of each folder that is in one, and what is left of every folder's path."""
    depths = range(max(map(len, counts), default=0))
    found = [_splits_at(depth, counts) for depth in depths]
    # A class may be called train too, so the level that names most splits counts.
    kinds = [len({split for split, _ in each.values()}) for each in found]
    if not any(kinds):
        return {}, {each: each for each in counts}
    depth = max(depths, key=lambda e: (kinds[e] > 1, sum(map(counts.__getitem__, found[e]))))
    within = found[depth]
    names = {each: each[depth] for each in within}
    splits = {
        each: name if split_named(name) != NONE else SPLITS[within[each][0]]
        for each, name in names.items()
    }
    paths = {each: within[each][1] if each in within else () for each in counts}
    beside = [each for each in counts if each not in within and len(each) >= max(depth, 1)]
    if len(beside) > 1 and all(split != TRAIN for split, _ in within.values()):
        # The class folders beside the held-out ones are what is trained on.
        for each in beside:
            splits[each], paths[each] = SPLITS[TRAIN], each
    return splits, paths


def _splits_at(depth: int, counts: Mapping[Folder, int]) -> dict[Folder, tuple[int, Folder]]:
    """The folders whose name at this level is a split, each with that and with the rest of its path."""
    named = {each: split_and_rest(each[depth]) for each in counts if len(each) > depth}
    written = {e: beside_split(e[depth]) for e, (split, _) in named.items() if split != NONE}
    kinds, spellings = defaultdict(set), defaultdict(set)
    for each, (split, rest) in named.items():
        kinds[rest].add(split)
        spellings[rest, written.get(each)].add(split)
    # Case and digits count where the splits agree on them, as in grade1_train and grade1_test.
    exact = {rest for (rest, _), splits in spellings.items() if rest and len(splits) > 1}

    def path(folder: Folder, rest: str) -> Folder:
        own = written[folder] if rest in exact else rest
        return (*folder[:depth], *filter(None, [own]), *folder[depth + 1 :])

    # seg_train is a split only beside a seg_test, and what else it says may be its class.
    found = {
        each: (split, path(each, rest))
        for each, (split, rest) in named.items()
        if split != NONE and (not rest or len(kinds[rest] - {NONE}) > 1)
    }
    others = [each for each in named if each not in found]
    present = {split for split, _ in found.values()}
    # A test is held out even from class folders that are in no split themselves.
    is_test = TEST in present and TRAIN not in present and len(set(counts) - {*found, ()}) > 1
    if is_test or not (others or depth):
        return found
    held = sum(map(counts.__getitem__, found))
    is_most = held > sum(map(counts.__getitem__, others))
    below = {e[depth + 1] for e in found if len(e) > depth + 1 and not _is_batch(e[depth + 1])}
    if len(present) > 1:
        return found if is_most or any(rest for _, rest in found.values()) else {}
    # One such name is a class, such as train among vehicles, unless classes lie below it.
    is_shared = any(below & set(each[depth:]) for each in others)
    return found if is_shared or (is_most and len(below) > 1) else {}


def _unwrapped(paths: dict[Folder, Folder], splits: Mapping[Folder, str]) -> dict[Folder, Folder]:
    """Without the folders that only wrap all classes, or all those of one split."""
    wrapper = _wrapper(paths.values())
    paths = {each: path[wrapper:] for each, path in paths.items()}
    for split in set(splits.values()):
        own = [each for each in paths if splits.get(each) == split and paths[each]]
        elsewhere = {paths[each][:1] for each in splits if splits[each] != split} - {()}
        while len(tops := {paths[each][:1] for each in own} - {()}) == 1:
            (top,) = tops.pop()
            is_wrapper = (top,) not in elsewhere and (
                NO_CLASS.fullmatch(fold(top)) or elsewhere & {paths[e][1:2] for e in own}
            )
            is_split = split_and_rest(top)[0] == split_named(split)
            if not (HOLDER.fullmatch(words_of(top)) or is_split or is_wrapper):
                break
            paths |= {each: paths[each][1:] for each in own}
        # All class folders may repeat their split's name, as test/cat_test does.
        own = [each for each in own if paths[each]]
        if all(split_and_rest(paths[each][0])[0] == split_named(split) for each in own):
            paths |= {e: (beside_split(paths[e][0]) or paths[e][0], *paths[e][1:]) for e in own}
    # test/Cat is train/cat, but two folders of one split are two classes.
    taught = {paths[each] for each in splits if split_named(splits[each]) == TRAIN}
    spellings = {fold("/".join(path)): path for path in taught}
    return {
        each: path if path in taught else spellings.get(fold("/".join(path)), path)
        for each, path in paths.items()
    }


def _wrapper(paths: Iterable[Folder]) -> int:
    """How many levels lie above all classes. A picture may lie loose in any of them."""
    distinct = set(paths)
    leaves = distinct - {path[:end] for path in distinct for end in range(len(path))}
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*leaves, strict=False))))
    return shared if len(leaves) > 1 else max(shared - 1, 0)


def _is_batch(name: str) -> bool:
    return bool(BATCH.fullmatch(fold(name)) or HOLDER.fullmatch(fold(name)))


def _repeats(name: str, parent: str) -> bool:
    """As cat and cat_2 do within cat."""
    return name.startswith(parent) and not words_of(name.removeprefix(parent))


def _labels(counts: Mapping[Folder, int]) -> dict[Folder, str]:
    """A class is its folder's path, less the levels that only part it into batches."""
    kept: list[int] = []
    for depth in range(max(map(len, counts), default=0)):
        deep = [each for each in counts if len(each) > depth]
        batched = sum(counts[each] for each in deep if _is_batch(each[depth]))
        stems = {words_of(each[depth]) for each in deep}
        is_numbered = len(stems) == 1 and not NUMBERED_CLASS.fullmatch(stems.pop())
        only_parts = kept and (is_numbered or all(_repeats(e[depth], e[kept[-1]]) for e in deep))
        if 2 * batched <= sum(counts[each] for each in deep) and not only_parts:
            kept.append(depth)
    classes = {e: tuple(e[depth] for depth in kept or [0] if depth < len(e)) for e in counts}
    sizes, below = Counter[Folder](), defaultdict(set)
    for each, path in classes.items():
        sizes[path] += counts[each]
        for end in range(1, len(path)):
            below[path[:end]].add(path)
    # A folder with about as many pictures of its own as a subfolder has is one class with those.
    whole = {
        path
        for path, others in below.items()
        if sizes[path] > 1 and 2 * sizes[path] * len(others) >= sum(sizes[e] for e in others)
    }
    labels = {}
    for each, path in classes.items():
        path = next((path[:end] for end in range(len(path)) if path[:end] in whole), path)
        labels[each] = "/".join(path) if path in whole or path not in below else ""
    _say_how_nested(labels)
    return labels


def _say_how_nested(labels: Mapping[Folder, str]) -> None:
    """Names cannot settle whether a subfolder is a class of its own."""
    if nested := sorted({label for label in labels.values() if "/" in label}):
        warnings.warn(
            f"The class folders are nested, and each subfolder is taken as a class ({some(nested)}). If "
            "the classes are one level of them, choose it with --label level1, or level2.",
            stacklevel=3,
        )
    elif merged := sorted(
        f"{'/'.join(each)} is {label}"
        for each, label in labels.items()
        if label and not (each[0] == label and all(e == label or _is_batch(e) for e in each))
    ):
        warnings.warn(
            f"The class folders are nested, and only one level names the class ({some(merged)}). To "
            "choose another, pass --label level1, or level2.",
            stacklevel=3,
        )
