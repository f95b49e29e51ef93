"""Each way of searching an index, tried on one column, by us and by the simple methods."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from aspect_fsl.aspects.labels import from_labels
from aspect_fsl.aspects.saved import Saved
from aspect_fsl.evaluation import baselines
from aspect_fsl.evaluation.stock import PROMPT, Stock
from aspect_fsl.evaluation.truth import Truth
from aspect_fsl.ingest.thumbnails import original
from aspect_fsl.model.aspect import Aspect
from aspect_fsl.model.images import read_image
from aspect_fsl.ranking import ranking_scores
from aspect_fsl.regions import checked_box
from aspect_fsl.search import labels, names, respects
from aspect_fsl.search.asking import Query
from aspect_fsl.search.parts import cropped
from aspect_fsl.search.plan import planned
from aspect_fsl.search.snapshot import Name, Snapshot

EXAMPLES, GROUPS, SHOTS, MARKS, TUNING_QUERIES = 4, 4, 2, 20, 20


class Trial(NamedTuple):
    """For each picture: whether it is right, whether it may be a hit, and each method's distance."""

    right: np.ndarray
    counts: np.ndarray
    distances: dict[str, np.ndarray]

    def scores(self, method: str) -> tuple[float, float]:
        order = self.distances[method].argsort(kind="stable")
        return ranking_scores(self.right[order[self.counts[order]]])


class Tested:
    """Some pictures of an index, as it holds them and as the stock model sees them."""

    def __init__(self, now: Snapshot, names: list[str], stock: Stock) -> None:
        self.now, self.names, self.stock = now, list(map(Name, names)), stock
        self.pictures = now.view.pictures([id or 0 for id in now.view.find_all(names)])
        self.files = [original(now.view, each) for each in self.pictures]
        self.hashes = np.array([each.hash for each in self.pictures])
        self.vectors = stock.pictures(self.files)
        self.parts = now.parts(self.names, now.settings.regions)[None]

    def ours(self, query: int | None, **asked: Any) -> np.ndarray:
        for key in asked.keys() & {"examples", "like", "dislike"}:
            asked[key] = [self.names[each] for each in asked[key]]
        asked["groups"] = [[self.names[e] for e in group] for group in asked.get("groups", ())]
        name = None if query is None else self.names[query]
        return planned(self.now, Query(name, **asked)).distances(self.parts)[0].cpu().numpy()

    def in_aspect(self, aspect: Aspect, query: int) -> np.ndarray:
        return aspect.distances(self.parts[:, [query]], self.parts)[0].cpu().numpy()

    def cosine(self, query: int) -> np.ndarray:
        return -self.vectors @ self.vectors[query]


def example_set(rows: pd.DataFrame, rng: np.random.Generator) -> list[int]:
    """Places of pictures that differ in their value, and are equal in the other columns if any are."""
    rows = rows.assign(value=rows.own.str[0]).sample(frac=1, random_state=rng)
    rows = rows.drop_duplicates(["others", "value"])
    counts = rows.others.map(rows.others.value_counts()).clip(upper=EXAMPLES)
    if counts.max() > 1:
        rows = rows[rows.others == rows.others[counts.idxmax()]]
    return rows.drop_duplicates("value").place.tolist()[:EXAMPLES]


class Trials:
    """Each of `WAYS` is a method, which gives nothing if the index or the table does not allow it."""

    def __init__(self, tested: Tested, truth: Truth, count: int, seed: int) -> None:
        self.tested, self.truth, self.count, self.seed = tested, truth, count, seed
        self.reader, self.labelled = tested.now.reader, truth.has.max(axis=1)
        self.rows = truth.rows.sample(frac=1, random_state=seed)
        self.asked = self.rows[self.rows.asked]
        self.queries = list(self.asked.head(count).itertuples())

    def trial(self, query: Any, distances: dict[str, np.ndarray], shown: Any = ()) -> Trial:
        """No hit is a copy of the query or of a picture that was shown, or in the query's group."""
        hashes, rows = self.tested.hashes, self.rows
        counts = self.labelled & ~np.isin(hashes, hashes[[query.place, *shown]])
        if query.group:
            counts[rows.place[rows.group == query.group]] = False
        return Trial(self.truth.has[:, query.own].max(axis=1), counts, distances)

    def plain(self) -> Iterator[Trial]:
        for query in self.queries:
            ours, stock = self.tested.ours(query.place), self.tested.cosine(query.place)
            yield self.trial(query, {"ours": ours, "stock": stock})

    def name(self) -> Iterator[Trial]:
        """As on a bare folder, where no column or saved aspect has the name."""
        now, name = self.tested.now, self.truth.name
        own = names.in_words(now, name) or names.by_meaning(now, name)
        if words := now.fits.vocabulary.words.get(own or ""):
            yield from self._in_words(words.entry.values, aspect=f"{own}{names.SEEN}")

    def values(self) -> Iterator[Trial]:
        if self.reader.config.knows_words:
            yield from self._in_words(self.truth.values, values=self.truth.values)

    def _in_words(self, words: list[str], **asked: Any) -> Iterator[Trial]:
        tested = self.tested
        aspect = planned(tested.now, Query(tested.names[0], **asked)).aspect
        shares = tested.stock.zero_shot(tested.vectors, words)
        for query in self.queries:
            ours, stock = tested.in_aspect(aspect, query.place), tested.cosine(query.place)
            zero_shot = -shares @ shares[query.place]
            yield self.trial(query, {"ours": ours, "stock": stock, "zero-shot": zero_shot})

    def text(self) -> Iterator[Trial]:
        """A query for each value."""
        tested, numbers = self.tested, self.asked.own.explode().unique()[: self.count]
        for number in numbers if self.reader.config.knows_words else ():
            value = self.truth.values[number].replace("_", " ")
            bare, prompted = tested.stock.texts([value, PROMPT.format(value)]) @ -tested.vectors.T
            found = {"ours": tested.ours(None, text=value), "stock": bare, "zero-shot": prompted}
            yield Trial(self.truth.has[:, number], self.labelled, found)

    def examples(self) -> Iterator[Trial]:
        tested, rng = self.tested, np.random.default_rng(self.seed)
        for query in self.queries:
            shown = example_set(self.rows[self.rows.place != query.place], rng)
            if len(shown) >= 2 and self.reader.config.fixed_members in (None, len(shown)):
                distances = {
                    "ours": tested.ours(query.place, examples=shown),
                    "stock": tested.cosine(query.place),
                    "average vector": baselines.average_vector(
                        tested.vectors, [query.place], shown
                    ),
                }
                yield self.trial(query, distances, shown)

    def groups(self) -> Iterator[Trial]:
        """Of values that are drawn at random, so the query's own need not be among them."""
        tested, rng = self.tested, np.random.default_rng(self.seed)
        rows = self.rows.assign(value=self.rows.own.str[0], hash=tested.hashes[self.rows.place])
        rows = rows.drop_duplicates("hash")
        for query in self.queries:
            others = rows[rows.hash != tested.hashes[query.place]].groupby("value").place
            every = [each.to_numpy() for _, each in others if len(each) >= SHOTS]
            chosen = rng.permutation(len(every))[:GROUPS]
            groups = [rng.choice(every[each], SHOTS, replace=False).tolist() for each in chosen]
            if len(groups) >= 2 and self.reader.config.fixed_members in (None, len(groups)):
                distances = {
                    "ours": tested.ours(query.place, groups=groups),
                    "stock": tested.cosine(query.place),
                    "group means": baselines.along_means(tested.vectors, groups, query.place),
                }
                yield self.trial(query, distances, np.ravel(groups))

    def marks(self) -> Iterator[Trial]:
        """Every method gets the stock model's first hits, marked truthfully."""
        tested = self.tested
        for query in self.queries:
            liked, disliked = self._marked(query)
            with_query = [query.place, *liked]
            distances = {
                "ours": tested.ours(query.place, like=liked, dislike=disliked),
                "stock": tested.cosine(query.place),
                "average vector": baselines.average_vector(tested.vectors, with_query, disliked),
                "SVM": baselines.svm_on_marks(tested.vectors, self.cost, with_query, disliked),
            }
            yield self.trial(query, distances, liked + disliked)

    def _marked(self, query: Any) -> tuple[list[int], list[int]]:
        trial, order = self.trial(query, {}), self.tested.cosine(query.place).argsort()
        order = order[trial.counts[order]]
        first = order[np.sort(np.unique(self.tested.hashes[order], return_index=True)[1])]
        first = first[: min(MARKS, len(first) // 2)]
        return first[trial.right[first]].tolist(), first[~trial.right[first]].tolist()

    @cached_property
    def cost(self) -> float:
        """The C of the SVM on marks, chosen on other queries, as far as there are any."""
        tasks = [
            (each, *self._marked(each)) for each in self.rows.tail(TUNING_QUERIES).itertuples()
        ]

        def score(cost: float) -> float:
            svm = partial(baselines.svm_on_marks, self.tested.vectors, cost)
            return sum(
                self.trial(query, {"": svm([query.place, *up], down)}, up + down).scores("")[1]
                for query, up, down in tasks
            )

        return baselines.best_cost(score)

    def labels(self) -> Iterator[Trial]:
        """Learned from the rows that may not be asked, or else from half of the rows or groups."""
        tested, rows, now = self.tested, self.rows, self.tested.now
        groups = rows.group.where(rows.group != "", tested.hashes[rows.place].astype(str))
        known = rows[groups.isin(groups.unique()[::2]) if rows.asked.all() else ~rows.asked]
        if len(set(first := known.own.str[0])) < 2:
            return
        aspect = respects.aspect_of(now, self._taught(known))
        shares = baselines.svm_on_labels(tested.vectors[known.place], first, tested.vectors)
        for query in rows.drop(known.index).head(self.count).itertuples():
            ours, stock = tested.in_aspect(aspect, query.place), tested.cosine(query.place)
            distances = {"ours": ours, "stock": stock, "SVM": -shares @ shares[query.place]}
            yield self.trial(query, distances, known.place)

    def _taught(self, known: pd.DataFrame) -> Saved:
        now, truth = self.tested.now, self.truth
        given = {
            self.tested.pictures[row.place].id: [truth.values[each] for each in row.own]
            for row in known.itertuples()
        }
        return from_labels(now.fits, now.view, truth.name, given, truth.values)

    def labelled_by(self, known: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """From some rows, the number of each picture's value or -1, and the confidence in that."""
        sorting = labels.sorter_of(self.tested.now, self._taught(known)).sorting  # type: ignore[union-attr]
        confidence, places = sorting(self.tested.parts[0]).T.cpu().numpy()
        numbers = np.array([*map(self.truth.values.index, sorting.values), -1])
        return numbers[places.astype(int)], confidence

    def box(self) -> Iterator[Trial]:
        """The stock model gets the box as a crop."""
        tested = self.tested
        for query in self.queries:
            picture = read_image(tested.files[query.place])
            box = checked_box(np.divide(query.corners, picture.size * 2).clip(0, 1))
            stock = -tested.vectors @ tested.stock.picture(cropped(tested.now, picture, box))
            yield self.trial(query, {"ours": tested.ours(query.place, box=box), "stock": stock})


WAYS = ("plain", "name", "values", "text", "examples", "groups", "marks", "labels")
WAYS_OF_OBJECTS = ("text", "box")
