"""The traversal that reads what is shown, with each collection left out of its training in turn."""

import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from common import finish
from galleries import ASPECTS
from photos import arguments, bare_index

from aspect_fsl.evaluation.index_report import evaluate_index

sys.path.append(str(Path(__file__).parents[1] / "default_script"))
from traversal import draw_tasks, fit

WAYS, QUERIES = ["examples", "groups", "marks"], 30


def scores(data, name, work, ways):
    index, rows = bare_index(data, name, work)
    with tempfile.TemporaryDirectory() as folder:
        rows[["file_name", *ASPECTS[name]]].to_csv(table := Path(folder, "table.csv"), index=False)
        return evaluate_index(index, table, by=ways, queries=QUERIES)["columns"]


def measure(data, work):
    tasks, found = draw_tasks(data, work / "training"), {}
    for name in ASPECTS:
        network = fit({family: each for family, each in tasks.items() if family != name})
        with patch("aspect_fsl.aspects.traversal.shipped", lambda _, network=network: network):
            left_out = scores(data, name, work, WAYS)
        found[name] = {"left_out": left_out, "shipped": scores(data, name, work, WAYS)}
    return found


if __name__ == "__main__":
    args = arguments(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        finish({"collections": measure(args.data, args.keep or Path(folder))})
