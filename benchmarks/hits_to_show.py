"""What a shop shows: pages, one hit for each product, and the hits' files."""

import shutil
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from bare import bare
from common import finish, rounded, timed
from large_index import large_index
from photos import arguments
from whole_collection import SMALL

from aspect_fsl import Index, build_index

QUERIES, PAGES, TOP = 10, 5, 10
WAYS = {
    "an aspect": {"aspect": "colour"},
    "one_per": {"aspect": "colour", "one_per": "shelf"},
    "a change": {"change": {"colour": "blue"}},
    "a change, kept aspect named": {"change": {"colour": "blue"}, "aspect": "kind"},
    "differ": {"differ": "colour", "aspect": "kind"},
}


def names(hits):
    return [each["file_name"] for each in hits]


def paged(index, asked):
    """Of a large index, where hits are approximate."""
    asked, seconds, faults, shares = asked | {"exclude_query": True}, [], 0, []
    index.search("0000000.jpg", **asked)
    for query in (f"{each:07}.jpg" for each in range(1, QUERIES + 1)):
        pages = [timed(index.search, query, offset=TOP * e, **asked) for e in range(PAGES)]
        listed = [each for hits, _ in pages for each in names(hits)]
        whole = names(index.search(query, top_k=TOP * PAGES, **asked))
        faults += TOP * PAGES - len(set(listed) & set(whole))
        shares.append(np.isin(listed[:TOP], names(index.search(query, exact=True, **asked))).mean())
        seconds.append([pages[0][1], pages[-1][1]])
    first, last = np.median(seconds, axis=0)
    return {"first": first, "last": last, "faults": faults, "recall": np.mean(shares)}


def products(data, work, scratch):
    """How many products the first ten hits show."""
    index, rows = bare(data, "grocery", work)
    shutil.copytree(index.folder.parent, scratch / "shop")
    rows.to_csv(scratch / "shop/pictures/metadata.csv", index=False)
    index, found = (
        build_index(scratch / "shop/pictures", scratch / "shop/index", overwrite=True),
        {},
    )
    for way in (None, "product"):
        every = (index.search(each, one_per=way) for each in rows.file_name[::8])
        found[way or "all"] = np.mean([len({e["row"]["product"] for e in hits}) for hits in every])
    return index, rows, found


def files_out(index, rows, scratch):
    """Pictures a second."""
    values, found = dict(zip(rows.file_name, rows["product"], strict=True)), {}

    def plainly(folder):
        for name, value in values.items():
            (folder / value).mkdir(parents=True, exist_ok=True)
            shutil.copy2(index.folder / name, folder / value)

    ways = {
        "copy": lambda folder: index.copy_files(values, folder),
        "link": lambda folder: index.copy_files(values, folder, link=True),
        "shutil": plainly,
    }
    for way, write in ways.items():
        found[way] = len(rows) / median(timed(write, scratch / f"{way}{e}")[1] for e in range(3))
    return found


if __name__ == "__main__":
    args = arguments(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        work, scratch = args.keep or Path(folder), Path(folder)
        shop, rows, counts = products(args.data, work, scratch)
        large = Index(large_index(args.data, work, SMALL))
        found = {"products": counts, "files": files_out(shop, rows, scratch)}
        found["pages"] = {way: paged(large, asked) for way, asked in WAYS.items()}
    finish(rounded(found, 4))
