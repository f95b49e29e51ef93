"""Every public operation through Python, the command and HTTP, on indexes of two sizes.

Each size has one Python process and one service, which take the operations in order. So a first call
pays for what no earlier one has loaded. Later calls ask something new. Each command is a new process.
The large indexes have no files and no regions; what needs those runs on a few photos.
scale.py and start_up.py time training, feeds.py PostgreSQL, and first_screen.py the explorer.
"""

import argparse
import compileall
import shutil
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx
import pandas as pd
from common import finish, rounded, timed
from large_index import COLOURS, large_index

import aspect_fsl
from aspect_fsl.model.reading import encode_values

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import Command

INDEX, TOKEN, PHOTOS = "index", "benchmark", 60
# A call is repeated while all its calls have taken less than so many seconds.
CALLS, PATIENCE = 4, 3
THINGS = ("shoe", "boat", "tree", "lamp", "horse")
FLAGS = {"examples": "example", "groups": "group"}
# An operation has no more turns than the one that makes what it works on.
NEEDS = dict.fromkeys(["update", "a thumbnail", "copy_files", "remove"], "add")
NEEDS["forget"] = "define by two new values"


class Operation(NamedTuple):
    """A method of `Index` with its arguments, a command's words, and a request with its options."""

    python: tuple = ()
    command: tuple = ()
    http: tuple = ()


def photo(number):
    return f"photos/{number % 2}/{number}.jpg"


def flags(asked):
    """The command's spelling of Python's arguments."""
    for key, given in asked.items():
        if isinstance(given, dict):
            given = [f"{name}={each}" for name, each in given.items()]
        for each in given if isinstance(given, list) and key != "values" else [given]:
            flag = f"--{FLAGS.get(key, key).replace('_', '-')}"
            text = ",".join(map(str, each)) if isinstance(each, list) else each
            yield text if key == "query" else flag if each is True else f"{flag}={text}"


def search(**asked):
    words = "search", INDEX, *flags(asked)
    return Operation(("search", asked), words, ("POST", "/search", {"json": asked}))


def define(name, **asked):
    words, request = ("aspects", INDEX, name, *flags(asked)), {"json": asked}
    return Operation(
        ("define", {"name": name} | asked), words, ("PUT", f"/aspects/{name}", request)
    )


def on_an_index(turn):
    """No turn repeats another's request, so that none is answered from memory."""
    query, *some = (f"{20 * turn + each:07}.jpg" for each in range(7))
    thing, new, name = THINGS[turn], f"new-{turn}.jpg", f"mine-{turn}"
    content, saved, where = Path(photo(turn)).read_bytes(), {"aspect": "hue"}, {"shelf": str(turn)}
    near, shown = partial(search, query=query), {"examples": some[:4]}

    def variant(**asked):
        """As a command it would show only the start-up that the other searches do."""
        return near(**asked)._replace(command=())

    return {
        "search in a saved aspect": near(**saved),
        "search in a built-in aspect": near(aspect="colour"),
        "search by plain similarity": variant(),
        "search in a mix": variant(aspect=["hue", "kind"]),
        "search by examples": near(**shown),
        "search by groups": variant(groups=[some[:3], some[3:]]),
        "search by marks": variant(like=some[:3], dislike=some[3:]),
        "search with a filter": variant(**saved, where=where),
        "search with `one_per`": variant(**saved, one_per="shelf"),
        "search, the fifth page": variant(**saved, offset=40),
        "search, exact": variant(**saved, exact=True),
        "search with a change": variant(change={"hue": COLOURS[turn]}),
        "search with `differ`": variant(differ="hue"),
        "search by a new text": search(text=f"a red {thing}"),
        "search by two new values": near(values=[f"new {thing}", f"old {thing}"]),
        "search by a new picture": search(query=photo(turn), **saved)._replace(
            http=("POST", "/search", {"files": {"query": content}, "data": saved})
        ),
        "readings": Operation(("readings", shown), (), ("POST", "/readings", {"json": shown})),
        "read_aspect": Operation(("read_aspect", {"examples": some[2:]})),
        "discover": Operation(("discover", {}), ("describe", INDEX), ("GET", "/discover", {})),
        "aspects": Operation(("aspects", {}), ("aspects", INDEX), ("GET", "/aspects", {})),
        "rows, with a filter": Operation(
            ("rows", {"where": where, "limit": 100}),
            http=("GET", f'/rows?limit=100&where={{"shelf":"{turn}"}}', {}),
        ),
        "one row": Operation(http=("GET", f"/rows/{query}", {})),
        "label": Operation(
            ("label", saved),
            ("label", INDEX, *flags(saved), "--output=labels.parquet"),
            ("GET", "/labels/hue", {}),
        ),
        "vectors": Operation(("vectors", {"pictures": some} | saved)),
        "export": Operation(
            ("export", {"output": "vectors.parquet"} | saved),
            ("export", INDEX, *flags(saved), "--output=vectors.parquet"),
        ),
        "neighbours": Operation(
            ("neighbours", saved),
            ("neighbours", INDEX, *flags(saved), "--output=neighbours.parquet"),
            ("POST", "/neighbours", {"json": saved}),
        ),
        "duplicates": Operation(
            ("duplicates", {}), ("duplicates", INDEX), ("GET", "/duplicates", {})
        ),
        "define by two new values": define(name, values=[f"big {thing}", f"small {thing}"]),
        "define by examples": define(f"shown-{turn}", **shown)._replace(command=()),
        "forget": Operation(("forget", {"name": name}), http=("DELETE", f"/aspects/{name}", {})),
        "add": Operation(
            ("add", {"file_name": new, "picture": photo(turn + CALLS)}),
            http=("PUT", f"/pictures/{new}", {"content": Path(photo(turn + CALLS)).read_bytes()}),
        ),
        "update": Operation(
            ("update", {"file_name": new, "row": where}),
            http=("PATCH", f"/rows/{new}", {"json": where}),
        ),
        "a thumbnail": Operation(http=("GET", f"/thumbnails/{new}", {})),
        "copy_files": Operation(
            ("copy_files", {"pictures": [new], "output": "copies"}),
            http=("POST", "/files", {"json": {"pictures": [new]}}),
        ),
        "remove": Operation(
            ("remove", {"file_name": new}), http=("DELETE", f"/pictures/{new}", {})
        ),
        "health": Operation(http=("GET", "/health", {})),
        "metrics": Operation(http=("GET", "/metrics", {})),
    }


def first_and_later(call, most=CALLS):
    """The first call's seconds and the median of any later ones, and the number of calls."""
    seconds = []
    while len(seconds) < most and sum(seconds) < PATIENCE:
        seconds.append(timed(call, len(seconds))[1])
    return seconds[:1] + ([median(seconds[1:])] if seconds[1:] else []), len(seconds)


def through(way, call, turns=range(CALLS)):
    """The seconds of each operation that this way has."""
    asked, found, had = list(map(on_an_index, turns)), {}, {}
    for name in (name for name, each in asked[0].items() if getattr(each, way)):
        own = [getattr(each[name], way) for each in asked][: had.get(NEEDS.get(name))]
        found[name], had[name] = first_and_later(lambda turn, own=own: call(*own[turn]), len(own))
        print(way, name, rounded(found[name]), file=sys.stderr)
    return found


def command(*words):
    done = subprocess.run([sys.executable, "-m", "aspect_fsl_cli", *words], capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())


def in_python():
    index, seconds = timed(aspect_fsl.Index, INDEX)
    found = through("python", lambda method, asked: getattr(index, method)(**asked))
    return {"open, or start the service": [seconds]} | found


def over_http():
    serve, headers = Command(), {"Authorization": f"Bearer {TOKEN}"}
    try:
        address, seconds = timed(serve, "serve", INDEX, "--write-token", TOKEN, "--no-access-log")
        with httpx.Client(base_url=address, headers=headers, timeout=600) as client:

            def send(method, path, options):
                client.request(method, path, **options).raise_for_status()

            seconds += timed(send, "GET", "/health", {})[1]
            return {"open, or start the service": [seconds]} | through("http", send)
    finally:
        serve.kill()


def in_a_new_process(work):
    quiet = partial(warnings.simplefilter, "ignore")
    with ProcessPoolExecutor(1, get_context("spawn"), quiet) as pool:
        return pool.submit(work).result()


def of_size(kept):
    """Python derives the compact vectors, and the command and the service find them on disk."""
    shutil.copytree(kept, INDEX)
    ways = {"python": in_a_new_process(in_python), "http": over_http()}
    ways["command"] = through("command", command, [CALLS])
    shutil.rmtree(INDEX)
    shutil.rmtree("copies")
    names = ["open, or start the service", *on_an_index(0)]
    return {name: {way: own[name] for way, own in ways.items() if name in own} for name in names}


def others():
    """What encodes photos or words. The model is loaded, and its tower is converted."""
    from transformers import pipeline

    model, files = aspect_fsl.default_model(), list(map(photo, range(PHOTOS)))
    index = aspect_fsl.build_index("photos", INDEX, model=model)
    matcher, classify = (
        pipeline("aspect-matching", model=model),
        partial(aspect_fsl.classify, model=model),
    )
    colour, box, inside = {"aspect": "colour"}, [0, 0, 0.5, 0.5], files[0].removeprefix("photos/")

    def match(count):
        task = {"query": files[0], "candidates": files[1:count]} | colour
        return lambda _: matcher(task), ["match", *files[:count], *flags(colour)], count

    # A call in Python, the command, and how many pictures they encode.
    operations = {
        "a new text": (lambda turn: model.encode_words([f"a blue {THINGS[turn]}"]), (), 0),
        "a new value": (lambda turn: encode_values(model, [THINGS[turn]]), (), 0),
        f"index, {PHOTOS} photos": (
            lambda turn: aspect_fsl.build_index("photos", f"index-{turn}", model=model),
            ["index", "photos", "--output=another"],
            PHOTOS,
        ),
        "index, with no change": (
            lambda _: aspect_fsl.build_index("photos", INDEX),
            ["index", "photos", f"--output={INDEX}"],
            0,
        ),
        "match or the pipeline, 7 photos": match(7),
        f"match or the pipeline, {PHOTOS} photos": match(PHOTOS),
        f"classify by an aspect, {PHOTOS} photos": (
            lambda _: classify(files, **colour),
            (),
            PHOTOS,
        ),
        "classify by an aspect, 7 photos": (None, ["classify", *files[:7], *flags(colour)], 0),
        f"classify one photo by {PHOTOS} others": (
            lambda _: classify(files[:1], "photos"),
            (),
            PHOTOS + 1,
        ),
        "search by a box": (lambda _: index.search(inside, box=box), (), 0),
        "search by a focus": (
            lambda turn: index.search(inside, focus=f"a {THINGS[turn]}"),
            ["search", INDEX, inside, "--focus=a shoe"],
            0,
        ),
        "evaluate an index by plain similarity": (
            None,
            ["evaluate", INDEX, "--table=truth.csv", "--by=plain"],
            0,
        ),
        "inspect": (None, ["inspect", "photos"], 0),
        "cache": (None, ["cache"], 0),
    }
    found = {}
    for name, (call, words, pictures) in operations.items():
        found[name] = own = {"python": first_and_later(call)[0]} if call else {}
        own |= {"command": [timed(command, *words)[1]]} if words else {}
        own |= {"per_second": pictures / own["python"][-1]} if pictures else {}
        print(name, rounded(own), file=sys.stderr)
    shutil.rmtree(INDEX)
    return found


def write_inputs(data):
    for number, file in enumerate(sorted((data / "coco/images").iterdir())[:PHOTOS]):
        Path(photo(number)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, photo(number))
    truth = [{"file_name": f"{e % 2}/{e}.jpg", "group": "abcd"[e % 4]} for e in range(PHOTOS)]
    pd.DataFrame(truth).to_csv("truth.csv", index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument(
        "--keep", type=Path, help="a folder to keep the indexes in, for the next run"
    )
    args = parser.parse_args()
    # As pip does.
    compileall.compile_dir(Path(aspect_fsl.__file__).parents[1], quiet=1)
    with tempfile.TemporaryDirectory() as work:
        data, keep = args.data.resolve(), (args.keep or Path(work)).resolve()
        with chdir(work):
            write_inputs(data)
            figures = {"others": in_a_new_process(others)}
            figures["rows"] = {each: of_size(large_index(data, keep, each)) for each in args.rows}
    finish(rounded(figures, 5))
