"""The aspect that a name stands for: a saved one, a trained one, a column, or one in words."""

import difflib
import warnings
from typing import NamedTuple

from aspect_fsl.aspects.labels import MOST_LABELS, from_labels
from aspect_fsl.aspects.saved import Saved
from aspect_fsl.data.headings import heading_of
from aspect_fsl.model import reading
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.fits import Fit, Look
from aspect_fsl.model.spelling import fold
from aspect_fsl.model.vocabulary import SENSITIVE, spelt_out, stem
from aspect_fsl.search.columns import Column
from aspect_fsl.search.remaking import loaded
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.settings import digest

SAVED, TRAINED, COLUMN, IN_WORDS = "saved", "trained", "column", "in words"
# After the name of an aspect in words, it passes over whatever else has that name.
SEEN = " (seen)"
MOST_OFFERED = 5


class Taken(NamedTuple):
    """Where a name was found, and what it is called there."""

    source: str
    name: str


def taken(now: Snapshot, name: str, columns_first: bool = False, guess: bool = True) -> Taken:
    """
    Args:
        columns_first: Also before the model's own aspects, which otherwise keep their names.
        guess: Whether an unknown name may stand for the nearest in meaning.
    """
    if found := known(now, name, columns_first):
        return found
    if guess and (found := _or_its_column(now, name, by_meaning(now, name))):
        return found
    raise _unknown(now, name)


def by_meaning(now: Snapshot, name: str) -> str | None:
    """What the vocabulary calls the aspect whose name is nearest, if that is near."""
    near = now.fits.vocabulary.nearest(name, now.reader.encode_words)
    return in_words(now, near[0].name) if near and near[0].is_near else None


def known(now: Snapshot, name: str, columns_first: bool = False) -> Taken | None:
    key, reader = fold(name), now.reader
    if key in now.view.aspects:
        return Taken(SAVED, key)
    column, is_trained = column_named(now, name), key in (reader.config.aspect_spreads or {})
    if column and (columns_first or not (is_trained or _is_models(now, name))):
        return Taken(COLUMN, column)
    if is_trained:
        return Taken(TRAINED, key)
    return _or_its_column(now, name, in_words(now, name))


def _or_its_column(now: Snapshot, name: str, own: str | None) -> Taken | None:
    """Another name for an aspect is one for its column too, as "flavor" is for "flavour"."""
    is_plain = not (fold(name).endswith(SEEN) or _is_models(now, name))
    if own and is_plain and (column := column_named(now, own)):
        return Taken(COLUMN, column)
    return Taken(IN_WORDS, own) if own else None


def _is_models(now: Snapshot, name: str) -> bool:
    own = now.fits.vocabulary.general(name)
    return bool(own) and not now.fits.vocabulary.own.keys() & set(now.fits.vocabulary.called(name))


def column_named(now: Snapshot, name: str) -> str | None:
    """Spaces and a plural do not count, unless the name as it is typed is one of the model's."""
    if heading := heading_of(now.settings.columns, name):
        return heading
    alike = (each for each in now.settings.columns if stem(each) == stem(name))
    return None if now.fits.vocabulary.general(name) else next(alike, None)


def in_words(now: Snapshot, name: str) -> str | None:
    """What the vocabulary calls the aspect that goes by this name and fits the collection best."""
    fits, key = now.fits, fold(name).removesuffix(SEEN)
    if key != fold(name) and key in fits.vocabulary.words:
        return key
    if called := fits.vocabulary.called(key):
        return fits.best(called).name
    return key if key in fits.looks else None


def fit_of(now: Snapshot, name: str) -> Fit | Look:
    """By what the vocabulary calls it."""
    return now.fits[name] if name in now.fits.vocabulary.words else now.fits.looks[name]


def told_of(now: Snapshot, name: str, columns_first: bool = False, guess: bool = True) -> Taken:
    """As `taken`, with a warning if that is not what was typed, or does not serve the collection."""
    found = taken(now, name, columns_first, guess)
    if found.source == COLUMN and not column_named(now, name):
        warnings.warn(f"Took {name!r} as the column {found.name}.", stacklevel=2)
    if found.source == IN_WORDS:
        typed = stem(fold(name).removesuffix(SEEN))
        if stem(found.name) != typed and found.name != now.fits.vocabulary.general(name):
            warnings.warn(f"Took {name!r} as the aspect {found.name}.", stacklevel=2)
        if isinstance(fit := fit_of(now, found.name), Fit):
            fit.warn_unless_it_serves()
    return found


def _unknown(now: Snapshot, name: str) -> InputError:
    config, vocabulary = now.reader.config, now.fits.vocabulary
    own = [*now.view.saved_names, *now.settings.columns, *(config.aspect_spreads or {})]
    every = list(dict.fromkeys([*own, *vocabulary.words]))
    if not vocabulary.knows_cosines:
        return reading.unknown(now.reader, name, every)
    if SENSITIVE.search(spelt_out(name)):
        cure = "no built-in one is a trait of people, so give a column or labels if you need it"
    else:
        spelling = {fold(each): each for each in every}
        close = map(spelling.__getitem__, difflib.get_close_matches(fold(name), spelling, 2, 0.75))
        near = [each.aspect for each in vocabulary.nearest(name, now.reader.encode_words)]
        offered = list(dict.fromkeys([*close, *near]))[:MOST_OFFERED]
        cure = f"the nearest are {', '.join(offered)}" if offered else "see aspect-fsl aspects"
        cure += ". You can also give its values, or show it"
    return InputError(f"The index knows no aspect {name!r}; {cure}.")


def saved_aspect(now: Snapshot, key: str) -> Saved | None:
    if (content := now.view.aspects.get(key)) is None:
        return None
    depends_on = now.settings.encoder, now.settings.built, content
    return now.memory.get(("saved", key), depends_on, lambda: loaded(now, key, content))


def column_aspect(now: Snapshot, heading: str, newest: bool = False) -> Saved:
    """Fitted on first use, and again when its labels change.

    Args:
        newest: Also in a large collection, where that takes long, and otherwise waits for `index`.
    """

    def fitted() -> Saved:
        labels = Column.of(now, heading).labels(now)
        hashes = [each.hash for each in now.view.pictures([int(id) for id in labels])]
        return now.memory.get(
            ("fitted", heading),
            (now.settings.epoch, digest(labels, hashes)),
            lambda: from_labels(now.fits, now.view, heading, labels),
        )

    if newest or len(now.view) <= MOST_LABELS:
        return now.memory.get(("newest", heading), now.view.version, fitted)
    return now.memory.get(("built", heading), (now.settings.epoch, now.settings.built), fitted)


def saved_form(now: Snapshot, found: Taken, newest: bool = False) -> Saved | None:
    """Of a saved aspect or a column."""
    if found.source == COLUMN:
        return column_aspect(now, found.name, newest)
    return saved_aspect(now, found.name) if found.source == SAVED else None
