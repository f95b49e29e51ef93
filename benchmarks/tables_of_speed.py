"""The tables of speed and scale."""

from tabulating import cell, saved, table


def install_cells(found):
    """Of the rounds, the shortest time and the highest peak."""
    cells = {key: f"{found[key]:.1f}" for key in ("model_gb", "cache_gb")}
    for build in ("default", "cpu_only"):
        own = found[build]
        cells |= {(build, key): f"{own[key]:.1f}" for key in ("download_gb", "disk_gb")}
        cells[build, "torch"] = f"{own['packages']}, with torch {own['torch']}"
    cells["default", "seconds"] = f"{found['default']['seconds']:.0f}"
    for job in ("index", "search"):
        cells[job, "seconds"] = f"{min(found[job]['seconds']):.0f}"
        cells[job, "peak_gb"] = f"{max(found[job]['peak_gb']):.1f}"
    return cells


def install():
    found = saved("install")["figures"]
    titles = {
        ("default", "torch"): "packages",
        ("default", "download_gb"): "their download, GB",
        ("default", "disk_gb"): "the environment on disk, GB",
        ("default", "seconds"): "installing them once they are downloaded, s",
        ("cpu_only", "torch"): "CPU only: packages",
        ("cpu_only", "download_gb"): "CPU only: their download, GB",
        ("cpu_only", "disk_gb"): "CPU only: the environment on disk, GB",
        "model_gb": "the model's download, GB",
        ("index", "seconds"): f"a first index, of {found['photos']} photos, s",
        ("index", "peak_gb"): "its peak memory, GB",
        ("search", "seconds"): "a first search by words, s",
        ("search", "peak_gb"): "its peak memory, GB",
        "cache_gb": "what they leave in the cache, GB",
    }
    sides = [install_cells(found[side]) for side in ("stock", "ours")]
    rows = [[title, *(each[key] for each in sides)] for key, title in titles.items()]
    return table(["", "stock SigLIP", "ours"], rows, "install")


def deep_pictures():
    found = saved("deep_pictures")["figures"]["milliseconds"]
    rows = [[name, cell(each["ours"]), cell(each["stock"])] for name, each in found.items()]
    return table(["file", "ours", "tifffile and NumPy"], rows, "deep_pictures")


KINDS = {
    "saved": "a saved aspect",
    "plain": "plain",
    "text": "a known text",
    "examples": "examples",
    "groups": "groups",
    "marks": "six marks",
    "twenty_marks": "twenty marks",
}
SIZES = "search_speed_100000", "search_speed_1000000"


def search_speed():
    runs = [saved(name)["figures"] for name in SIZES]
    rows = [["faiss, flat", *(f"{each['faiss_flat']:,.1f}" for each in runs)]]
    rows += [
        [title, *(f"{e['ours'][kind]:,.0f}; {e['ours'][kind] / e['faiss_flat']:.1f}" for e in runs)]
        for kind, title in KINDS.items()
    ]
    header = ["searches a second; times faiss's", *(f"{each['rows']:,} rows" for each in runs)]
    return table(header, rows, *SIZES)


def codes():
    found = saved("recall")["figures"]["drawn"]
    titles = {
        "seconds": "seconds to derive them",
        "kb": "kB a picture",
        "kb_with_an_aspect": "with a saved aspect of twelve values",
    }
    rows = [[title, f"{found['codes'][key]:.3g}"] for key, title in titles.items()]
    return table([f"the codes of {found['rows']:,} pictures", ""], rows, "recall")


def recall():
    found = saved("recall")["figures"]
    titles = {
        "folder": "a folder",
        "after_removals": "a folder, with a third removed",
        "postgres": "PostgreSQL",
        "postgres_filtered": "PostgreSQL, with a range that 10% pass",
    }

    def both(each):
        return f"{each['recall']:.3f}; {each['per_second']:,.0f}"

    rows = []
    for name in ("real", "drawn"):
        own, size = found[name], f"{found[name]['rows']:,} {name}"
        rows += [
            [f"{size}: {title}", *(both(own[key][kind]) for kind in KINDS)]
            for key, title in titles.items()
            if key in own
        ]
        rows += [[f"{size}: faiss, HNSW", "", both(own["faiss"]), *[""] * (len(KINDS) - 2)]]
    return table(["recall at 10; searches a second", *KINDS.values()], rows, "recall")


def filters():
    found = saved("filters")["figures"]
    titles = {
        "price": "200,000 different numbers",
        "cost": "800,000 prices such as `$1,234.56`",
        "added": "a million times of day",
    }
    rows = [
        [title, *(cell(list(found[store][key].values()), 1000) for store in ("folder", "postgres"))]
        for key, title in titles.items()
    ]
    rows += [
        ["SQL's own count on a column of numbers, with no index", "", cell(found["sql"], 1000)]
    ]
    header = ["a range, ms: the first / later / just after a write", "a folder", "PostgreSQL"]
    return table(header, rows, "filters")


def costliest():
    found = saved("filters")["figures"]["costliest"]
    rows = [[kind, f"{each['seconds']:.1f}"] for kind, each in found.items()]
    return table(["conditions", "seconds of CPU"], rows)


def feeds():
    found = saved("feeds_speed")["figures"]
    few, many, light = (found[each] for each in ("default_1000", "default_4000", "light_4000"))
    runs = [
        ("a folder, into a folder", many, "folder", None),
        ("a feed", many, "feed", "folder"),
        ("a feed, `--ray local`", many, "ray_local", "feed"),
        ("a feed, two Ray nodes of one core", many, "ray_nodes", "feed"),
        ("the feed again, with no change", many, "feed_again", None),
        ("a short feed", few, "feed", None),
        ("a short feed, `--ray local`", few, "ray_local", "feed"),
        ("a short feed, two Ray nodes", few, "ray_nodes", "feed"),
        ("light model: a folder, into a folder", light, "folder", None),
        ("light model: a feed", light, "feed", "folder"),
        ("light model: a feed, `--connections 64`", light, "wide_feed", "folder"),
        ("light model: a bucket", light, "bucket", "folder"),
        ("the bucket again, with no change", light, "bucket_again", None),
    ]
    rows = [
        [
            title,
            f"{own['pictures']:,}",
            f"{own[key]:.0f}",
            f"{own[other] / own[key]:.0%} of the {other}'s" if other else "",
        ]
        for title, own, key, other in runs
    ]
    return table(["`index` on", "photos", "seconds", "speed"], rows, "feeds_speed")


def _milliseconds(seconds):
    return " / ".join(f"{1000 * each:,.{int(each < 0.01)}f}" for each in seconds)


def operations():
    found = saved("operations")["figures"]
    sizes, ways = found["rows"], {"python": "Python", "command": "command", "http": "HTTP"}
    rows = [
        [name, *(_milliseconds(own[name].get(way, ())) for own in sizes.values() for way in ways)]
        for name in next(iter(sizes.values()))
    ]
    header = [f"{int(count):,}: {title}" for count in sizes for title in ways.values()]
    large = table(["ms: the first call / later ones", *header], rows)
    rows = [
        [
            name,
            *(_milliseconds(own.get(way, ())) for way in ("python", "command")),
            f"{own['per_second']:.1f}" if "per_second" in own else "",
        ]
        for name, own in found["others"].items()
    ]
    header = [
        "ms: the first call / later ones",
        "Python",
        "command",
        "pictures a second, in Python",
    ]
    return f"{large}\n\n{table(header, rows, 'operations')}"


def first_screen():
    found = saved("first_screen")["figures"]
    titles = {
        "overview": "the overview, with its pictures",
        "counts": "its exact counts, from opening the page",
        "grid": "a grid of two aspects",
        "filtered": "the pictures of one cell",
    }
    rows = [
        [title, *(f"{found[visit][key]:.1f}" for visit in ("first", "again"))]
        for key, title in titles.items()
    ]
    start = f"{found['pictures']:,} pictures, started in {found['first']['start']:.0f} s"
    return table([start, "the first visit, s", "a later one, s"], rows, "first_screen")


def driver_memory():
    found = saved("feeds_memory")["figures"]
    counts = [each for each in found if each.isdigit()]
    rows = [
        [title, *(f"{found[count][run]['gigabytes']:.2f}" for count in counts)]
        for run, title in {"first": "the first run", "again": "again, with no change"}.items()
    ]
    header = ["the driver's peak memory, GB", *(f"{int(each):,} pictures" for each in counts)]
    return table(header, rows, "feeds_memory")


CPUS = {"indexing_bf16": "Zen 5, with bf16 and VNNI", "indexing": "Zen 3, with only AVX2"}


def _indexing_cells(found):
    rates, command = found["per_second"], found["command"]

    def beside(key):
        return f"{rates[key]:.2f}; {rates['ours'] / rates[key]:.2f}"

    return {
        "the form that OpenVINO chose": found["form"],
        "pictures a second: all of `build_index`": f"{rates['ours']:.2f}",
        "transformers' pipeline; ours over that": beside("pipeline"),
        "transformers in batches of 8, in the CPU's best precision; ours over that": beside(
            "batches"
        ),
        "mean cosine with stock SigLIP in fp32": f"{found['cosine']:.4f}",
        "the index, kB a picture / MB for its model": cell(
            [found["kb_per_picture"], found["model_mb"]]
        ),
        "a first `index` command, with loading and converting: seconds": f"{command['seconds']:.0f}",
        "its peak memory, GB": f"{command['peak_gb']:.2f}",
    }


def indexing():
    found = [saved(name)["figures"] for name in CPUS]
    columns = list(map(_indexing_cells, found))
    rows = [[title, *(each[title] for each in columns)] for title in columns[0]]
    return table([f"{found[0]['photos']} photos, with regions", *CPUS.values()], rows, *CPUS)


def runtimes():
    def figures(each):
        return f"{each['per_second']:.2f}; {each['cosine']:.4f}" if each else ""

    columns = [saved(name)["figures"]["runtimes"] for name in CPUS]
    rows = [[name, *(figures(each.get(name)) for each in columns)] for name in columns[0]]
    header = "the tower alone: pictures a second; cosine with torch's fp32"
    return table([header, *CPUS.values()], rows)


def load():
    found = saved("load")["figures"]
    rows = [
        ["searches a second", f"{found['searches_per_second']:.1f}"],
        ["median and 99th percentile, ms", f"{found['median_ms']:,.0f} and {found['p99_ms']:,.0f}"],
        ["the longest, ms", f"{found['longest_ms']:,.0f}"],
        [
            f"medians by kind, ms: {' / '.join(found['median_ms_by_kind'])}",
            " / ".join(f"{each:,.0f}" for each in found["median_ms_by_kind"].values()),
        ],
        [
            "writes meanwhile, and errors of any request",
            f"{found['writes']:,} and {found['errors']}",
        ],
        [
            "a write's median and longest, ms",
            " and ".join(f"{e:,.0f}" for e in found["write_ms"].values()),
        ],
        ["the service's memory apart from the page cache, GB", f"{found['service_gb']:.1f}"],
        *(
            [f"adding a picture to {int(rows):,}, with encoding, ms", f"{each:.0f}"]
            for rows, each in found["add_ms"].items()
        ),
    ]
    return table([f"{found['rows']:,} pictures, {found['seconds']:.0f} s", ""], rows, "load")


def folder_store():
    found = saved("folder_store")["figures"]
    titles = {
        "whole": f"whole after a kill, of {found['kills']}",
        "syncs": "syncs in one write, by `strace`",
        "read_all_ms": "reading all embeddings, ms",
        "read_some_ms": "reading 120 of them, as a search does, ms",
        "set_cell_ms": "setting one cell, ms",
    }
    rows = [
        [title, *(f"{round(found[who][key], 1):g}" for who in ("Ours", "Lance"))]
        for key, title in titles.items()
    ]
    header = [f"{found['rows']:,} embeddings of 6.5 kB", "SQLite and mapped files", "Lance"]
    return table(header, rows, "folder_store")


def speed():
    found = saved("speed")["figures"]
    rows = [
        [f"`{name}`", f"{each['ours']:,.1f}", f"{each['theirs']:,.1f}", f"{found[name]:.2f}"]
        for name, each in found["per_second"].items()
    ]
    return table(["a second", "ours", "theirs", "ratio"], rows, "speed")


def start_up():
    found = saved("start_up")["figures"]
    stages = {name.replace("_", " "): each for name, each in found["demo"].items()}
    early, accuracy = stages.pop("training to 95"), stages.pop("accuracy")
    rows = [
        ["`--help`", cell(found["help"])],
        ["importing timm and transformers", cell(found["library_imports"])],
        *([f"the demo: {name}", cell(each)] for name, each in stages.items()),
        [
            f"the demo in all, which scores {accuracy:.1f}% where chance is 16.7",
            cell(sum(stages.values())),
        ],
        ["of its training, to 95% on validation", cell(early)],
    ]
    return table(["", "seconds"], rows, "start_up")


def scale():
    found = saved("scale")["figures"]
    titles = {
        "training": "training",
        "inspecting": "`inspect`, with a table of 40 columns",
        "indexing": "indexing",
        "updating": "indexing again, with no change",
    }
    rows = [
        [
            title,
            " / ".join(f"{int(count):,}" for count in found[job]),
            *(
                cell([each[key] for each in found[job].values()])
                for key in ("seconds", "peak_memory_gb")
            ),
        ]
        for job, title in titles.items()
    ]
    return table(["job", "images", "seconds", "peak memory, GB"], rows, "scale")
