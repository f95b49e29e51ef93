"""What the page needs to know of a collection before it asks anything else."""

from contextlib import suppress
from typing import Any

from aspect_fsl.aspects.saved import Saved
from aspect_fsl.explorer.facets import facets, is_range
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.fits import Fit
from aspect_fsl.search import listing, names
from aspect_fsl.search.columns import Column
from aspect_fsl.search.snapshot import Snapshot

# Of the collection, that an aspect in words must apply to for a page to offer it.
LEAST_SHARE = 0.05


def outline(now: Snapshot) -> dict[str, Any]:
    """Of the aspects that apply, `dividing` are the discovered, and the saved and trained ones."""
    every = {name: found for name, found in listing.every_name(now) if _applies(now, found)}
    own = [name for name, each in every.items() if each.source in (names.SAVED, names.TRAINED)]
    called = {found: name for name, found in every.items() if name.startswith(found.name)}
    clearest = (names.Taken(names.IN_WORDS, each.name) for each in listing.clearest(now))
    dividing = [*own, *(called[each] for each in clearest if each in called)]
    sorts = {name: bool(_values(now, every[name])) for name in dividing}
    return {
        "words": now.reader.config.knows_words,
        "aspects": {
            name: {"source": each.source, "sorts": sorts.get(name, True)} | _held(now, each)
            for name, each in every.items()
        },
        "dividing": dividing,
        "filters": _filters(now),
    }


def named(now: Snapshot, name: str) -> dict[str, Any]:
    """What a search takes a name for, by a `name` that needs no guess, with its `values`."""
    found = names.told_of(now, name)
    is_hidden = names.known(now, found.name) != found
    return {"name": found.name + names.SEEN * is_hidden, "values": listing.values_of(now, found)}


def _applies(now: Snapshot, found: names.Taken) -> bool:
    fit = names.fit_of(now, found.name) if found.source == names.IN_WORDS else None
    return not isinstance(fit, Fit) or fit.share >= LEAST_SHARE


def _values(now: Snapshot, found: names.Taken) -> list[str]:
    """A damaged aspect says so when it is used, and does not keep the page from opening."""
    with suppress(InputError):
        return listing.values_of(now, found)
    return []


def _held(now: Snapshot, found: names.Taken) -> dict[str, Any]:
    """What a saved search holds. Its `query` is None unless that is a picture of the collection."""
    with suppress(InputError):
        if found.source == names.SAVED:
            own = Saved.from_bytes(now.view.aspects[found.name], found.name).definition
            return {"search": _described(now, own)} if "search" in own else {}
    return {}


def _described(now: Snapshot, definition: dict[str, Any]) -> dict[str, Any]:
    search = definition["search"]
    change = search.get("change", {})

    def present(role: str) -> list[str]:
        keys = (definition["examples"][place] for place in search[role])
        pictures = now.view.pictures([key for key in keys if isinstance(key, int)])
        return [each.name for each in pictures if each.present]

    return {
        "query": next(iter(present("query")), None),
        "liked": present("like"),
        "stands_alone": not search["query"] and bool(search["text"] or search["like"]),
        "aspects": [name for _, name, _ in search["parts"]],
        "examples": len(search["examples"]) + sum(map(len, search["groups"])),
        "marks": len(search["like"]) + len(search["dislike"]),
        "change": {name: e if isinstance(e, str) else "a picture's" for name, e in change.items()},
        "differ": search.get("differ", []),
        "filters": list(search["where"] or {}),
        "box": search["box"],
        "text": search["text"],
    }


def _filters(now: Snapshot) -> list[dict[str, Any]]:
    """For all that can narrow the collection, its values, or its range if it has many numbers."""
    found: list[dict[str, Any]] = []
    for name in facets(now):
        heading = names.column_named(now, name)
        taken = names.Taken(names.COLUMN, heading) if heading else names.taken(now, name, True)
        found.append({"column": name, "values": sorted(_values(now, taken), key=str.casefold)})
    for heading in now.settings.columns:
        column = Column.of(now, heading)
        if heading != now.settings.table.file_column and is_range(column):
            found.append(
                {"column": heading} | dict(zip(("min", "max"), column.ends() or (), strict=True))
            )
    return found
