"""From `change` and `differ` to the aspect and the filter of a search."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch.nn import functional as F

from aspect_fsl.aspects import changes
from aspect_fsl.aspects.changes import Chance, Shares, Wanted
from aspect_fsl.aspects.values import encoded_values
from aspect_fsl.data.cells import values_in
from aspect_fsl.data.listing import IMAGE_SUFFIXES, some
from aspect_fsl.data.text import as_text
from aspect_fsl.model import reading
from aspect_fsl.model.aspect import Aspect
from aspect_fsl.model.errors import InputError, check_names
from aspect_fsl.model.fits import Fit
from aspect_fsl.model.images import ImageSource
from aspect_fsl.model.vocabulary import bare, stem
from aspect_fsl.model.words import Values
from aspect_fsl.search import labels, listing, names, respects
from aspect_fsl.search.asking import Query
from aspect_fsl.search.columns import Column
from aspect_fsl.search.snapshot import Embedded, Snapshot
from aspect_fsl.stores.base import Filter, both


def changed(now: Snapshot, asked: Query) -> tuple[Query, Filter]:
    """The search with one aspect for what it keeps and what it changes. Filled cells decide by a filter."""
    if not asked.changes:
        return asked, None
    asked.check_subject()
    wishes = [*asked.change.items(), *((name, None) for name in asked.differ)]
    every = [_Changing(now, name) for name, _ in wishes]
    _check_apart(now, asked, every)
    aspect, where = _kept(now, asked, every), None
    for each, (_, value) in zip(every, wishes, strict=True):
        wanted, passing = each.other_than(asked.query) if value is None else each.to(value)
        aspect += Aspect.of(wanted) if wanted else Aspect(())
        where = both(where, passing)
    ways: dict[str, Any] = {"aspect": None, "values": None, "examples": (), "groups": ()}
    return replace(asked, **ways, made=aspect if aspect.terms else None), where


def _kept(now: Snapshot, asked: Query, every: list["_Changing"]) -> Aspect:
    # The search for the part keeps all else.
    if asked.of_a_part and now.settings.regions and not asked.told:
        return Aspect(())
    learned = [each for each in every if not each.is_id]
    key, made_from = tuple(each.found for each in learned), (now.fits, *(e.part for e in learned))

    def once(make: Callable[..., Any], *more: object) -> Any:
        return now.memory.get(
            (make, key), made_from, lambda: make(now.basis, *more, [e.sorted for e in learned])
        )

    looks = once(changes.other_looks)
    if not asked.told:
        return changes.kept(
            once(changes.other_aspects, listing.clearest(now)), looks, changes.BESIDE_DISCOVERED
        )
    given = changes.at_usual(respects.told(now, asked), now.basis)
    if given.name and any(stem(given.name) == stem(each.found.name) for each in every):
        warnings.warn(
            f"What you show reads as {given.name}, which is also to change; show another aspect.",
            stacklevel=2,
        )
    return changes.kept([given], looks, changes.BESIDE_GIVEN)


def is_picture(now: Snapshot, value: object) -> bool:
    """Text is a picture only if it ends as a picture's file does, or is a name in the index."""
    if not isinstance(value, str):
        return not isinstance(value, int | float)
    return Path(value).suffix.lower() in IMAGE_SUFFIXES or now.view.find(value) is not None


def _check_apart(now: Snapshot, asked: Query, every: list["_Changing"]) -> None:
    mix = [asked.aspect] if isinstance(asked.aspect, str) else asked.aspect or ()
    kept = [e for e in mix if isinstance(e, str) and (not isinstance(mix, Mapping) or mix[e])]
    keys = [stem(names.taken(now, each).name) for each in kept]
    for each in every:
        if (key := stem(each.found.name)) in keys:
            if keys.index(key) >= len(kept):
                raise InputError(
                    f"{each.name} is to change twice; name it once, in change or in differ."
                )
            raise InputError(
                f"The search is to keep {each.found.name} and to change it; keep another aspect, or "
                "name none to keep all else."
            )
        keys.append(key)


class _Changing:
    """An aspect that is to have another value. Its methods give a term, and a filter by cells."""

    def __init__(self, now: Snapshot, name: str) -> None:
        self.now, self.name = now, name
        self.found = names.told_of(now, name, columns_first=True)
        is_column = self.found.source == names.COLUMN
        self.column = Column.of(now, self.found.name) if is_column else None
        # So many values, or just one, cannot be learned.
        self.is_id = bool(self.column and not 2 <= len(self.column.values) <= reading.MAX_VALUES)

    @cached_property
    def part(self) -> Any:
        return names.saved_form(self.now, self.found) or self.found

    @cached_property
    def sorter(self) -> labels.Sorter | None:
        return labels.sorter_of(self.now, self.part)

    @property
    def fit(self) -> Fit | None:
        return self.sorter.origin if self.sorter and isinstance(self.sorter.origin, Fit) else None

    @cached_property
    def shares(self) -> Shares:
        return self.now.memory.get(("shares", self.found), (self.now.fits, self.part), self._shares)

    def _shares(self) -> Shares:
        if not self.sorter:
            return changes.leading_axes(respects.aspect_of(self.now, self.part), self.now.basis)
        # A cluster may hold several words, as blue and navy blue.
        if self.fit and not self.fit.is_wordless:
            return changes.by_words(self.fit.as_words, self.fit)
        if self.sorter.saved and not self.sorter.saved.labels:
            typed = encoded_values(self.now.reader, self.sorter.sorting.values)
            return changes.by_words(Values.of(typed, self.now.basis.sample))
        return self.sorter.sorting.shares

    @property
    def sorted(self) -> Shares:
        """What is taken out of all else. Words that fit no picture would tell of other things."""
        return self.sorter.sorting.shares if self.sorter else self.shares

    @cached_property
    def _same(self) -> Chance:
        if self.sorter:
            return changes.same_value(self.shares)
        return changes.alike(respects.aspect_of(self.now, self.part), self.now.basis)

    def _wanted(self, chance: Chance) -> Wanted:
        return Wanted(chance, self.sorter.sorting.scopes if self.sorter else ())

    def _by_cells(self) -> bool:
        """Whether no picture has to be read, since each has a cell."""
        if not self.column or self.is_id:
            return bool(self.column)
        return self.now.view.count(self.column.filled()) == len(self.now.view)

    def _given(self, picture: ImageSource | Embedded | None) -> list[str]:
        """Its values in the column."""
        if picture is None or not self.column or (id := self.now.own_id(picture)) is None:
            return []
        cell = self.now.view.rows([id])[0].get(self.column.heading, "")
        return values_in(cell, self.column.multiple)

    def other_than(self, query: ImageSource | None) -> tuple[Wanted | None, Filter]:
        given, passing = self._given(query), None
        if given and self.column:
            passing = self.now.view.present() & ~self.column.having(given)
            if self._by_cells():
                return None, passing
        self._check_readable()
        return self._wanted(lambda one, others: 1 - self._same(one, others)), passing

    def to(self, value: Any) -> tuple[Wanted | None, Filter]:
        is_shown = is_picture(self.now, value)
        words, passing = self._given(value) if is_shown else [as_text(value)], None
        if self.column and (own := self.column.having(words)).any():
            passing = self.now.view.present() & (own | ~self.column.filled())
            if self._by_cells():
                return None, passing
        self._check_readable()
        if is_shown and passing is None:
            shown = self.now.parts([value])[None]
            if self.sorter:
                return self._wanted(changes.likeliest_value(self.shares, shown)), passing
            aspect = respects.aspect_of(self.now, self.part)
            return self._wanted(changes.alike_to(aspect, self.now.basis, shown)), passing
        shares, places = self._reading(words)
        return self._wanted(lambda _, others: shares(others)[..., places].sum(dim=-1)), passing

    def _check_readable(self) -> None:
        if self.is_id and self.column:
            raise InputError(
                f"The column {self.column.heading} has {len(self.column.values):,} values, so it cannot "
                "be read from a picture; give one of its values, or a picture that has a cell in it."
            )

    def _reading(self, words: list[str]) -> tuple[Shares, list[int]]:
        """Shares, and the places of the wanted ones among those."""
        fit, reader, wanted = self.fit, self.now.reader, set(map(bare, words))
        known = fit.words.entry.values if fit else self.sorter.sorting.values if self.sorter else []
        places = [place for place, each in enumerate(known) if bare(each) in wanted]
        if places and not fit:
            return self.shares, places
        if not places:
            self._note(words[0], known)
        if fit and (places or fit.words.entry.prompts):
            used = fit.kept if fit.is_fitted else range(len(known))
            rivals = fit.words.values[[each for each in used if each not in places]]
            texts = [each.replace("{}", words[0]) for each in fit.words.entry.prompts]
            new = fit.words.values[places] if places else reader.encode_words(texts)
        else:
            new = reading.encode_values(reader, words[:1])
            rivals = encoded_values(reader, known or ["something else"])
        new = new[0] if places else F.normalize(new.mean(dim=0), dim=0)
        sample = fit.own if fit and fit.is_fitted else self.now.basis.sample
        return changes.by_words(changes.against(new, rivals, sample, bool(places)), fit), [0]

    def _note(self, word: str, known: Sequence[str]) -> None:
        if not self.now.reader.config.knows_words and known:
            check_names([word], known, f"value of {self.name}")
        has = self.sorter.values if self.sorter else []
        lacks = f"has no value {word!r}" + (f" (it has {some(has)})" if has else "")
        warnings.warn(f"The aspect {self.name} {lacks}, so that was taken as words.", stacklevel=2)
