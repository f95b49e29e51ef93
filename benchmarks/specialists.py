"""Every way of asking on collections whose distinctions mostly have no common words.

Each folder in DATA/specialists has an `about.json`, whose `names` are what a user would type for its
columns. The indexes are bare, and are not given the tables.
"""

import json
import sys
import tempfile
import warnings
from pathlib import Path

from common import finish, rounded
from finding import discovery
from photos import arguments, bare_index, evaluated

from aspect_fsl import Index
from aspect_fsl.evaluation.few_labels import FEW_LABELS
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.labels import source

QUERIES = 60
WAYS = ["plain", "name", "values", "examples", "groups", "marks"]
# Of each other collection.
STRANGERS = 20


def names_of(data, name):
    return json.loads((data / name / "about.json").read_text())["names"]


def specialists_in(data):
    return sorted(each.parent.name for each in data.glob("*/about.json"))


def embeddings_of(path):
    with Collection.at(path, None).now() as now:
        return now.stored(now.view.select())


def strays(path, rows, column, strangers):
    """After five labels a value: the shares of strangers that get no value, and of its own that get one."""
    given = rows.sample(frac=1, random_state=0).groupby(column).head(5)
    (index := Index(path)).define(
        "tried", labels=dict(zip(given.file_name, given[column], strict=True))
    )
    own = index.label("tried").query("not given").value != ""
    with Collection.at(path, None).now() as now:
        sorting = source(now, "tried")[1].sorting
        places = [sorting(now.reader.parts(each))[:, 1] for each in strangers]
    index.forget("tried")
    refused = sum(float((each < 0).float().mean()) for each in places) / len(places)
    return {"others": refused, "own": own.mean()}


def measure(data, name, places):
    (path, rows), names = places[name], names_of(data, name)
    table = rows[["file_name", *names, *{"item"} & {*rows}]].rename(columns=names)
    options = {"aspects": list(names.values()), "queries": QUERIES}
    found = evaluated(path, table, by=WAYS, holdout="item" if "item" in rows else None, **options)
    few = evaluated(path, table, by=[FEW_LABELS], **options)
    offered = discovery(data, name, Index(path), rows, names)
    strangers = [embeddings_of(e)[:STRANGERS] for other, (e, _) in places.items() if other != name]
    print(name, offered["offered"], file=sys.stderr)
    return {
        column: found[called]
        | few[called]
        | {"discovery": offered["columns"][column]}
        | {"strays": rounded(strays(path, rows, column, strangers))}
        for column, called in names.items()
    }


if __name__ == "__main__":
    args = arguments(__doc__)
    warnings.simplefilter("ignore")
    data = args.data / "specialists"
    with tempfile.TemporaryDirectory() as folder:
        every = specialists_in(data)
        places = {name: bare_index(data, name, args.keep or Path(folder)) for name in every}
        finish({"collections": {name: measure(data, name, places) for name in every}})
