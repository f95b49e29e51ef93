"""The headline figures, which the README and the model's card repeat from the manual's tables."""

from statistics import mean

from tables_of_answers import BOTH_WAYS, copy_counts
from tables_of_photos import PHOTOS, means, scores_of
from tables_of_specialists import RIVAL, SHOTS, aspects_of, label_means, specialist_groups
from tables_of_speed import CPUS, SIZES, install_cells
from tabulating import cell, saved, table

SEARCHES = {
    "plain": "like this photo, with no aspect given",
    "name": "like it in an aspect that you name",
    "values": "in one whose values you type",
    "examples": "in one that you show by four examples",
    "groups": "in one that you show by four groups of two",
    "marks": "after you mark twenty hits right or wrong",
    "labels": "after you label half of the pictures",
    "text": "by words alone",
}


def _searches():
    found = {title: scores_of(way, PHOTOS) for way, title in SEARCHES.items()}
    found["an object in a scene, by words"] = scores_of("text", ["coco"])
    found["an object in a scene, by a box"] = scores_of("box", ["coco"])
    for title, scores in found.items():
        chance, stock, rival, _, ours, _ = means(scores)
        yield title, chance, stock, rival, ours


def _change():
    scores = [saved("changes")["figures"]["changed"][name]["names, kept"] for name in BOTH_WAYS]
    maps = [
        100 * mean(each["methods"][method]["map"] for each in scores)
        for method in ("stock", "zero-shot", "ours")
    ]
    return (
        '"this, but blue", keeping a named aspect',
        100 * mean(e["chance"] for e in scores),
        *maps,
    )


def _discovery():
    found = saved("finding")["figures"]["discovery"].values()
    columns = [each for own in found for each in own["columns"].values()]
    return (
        "finding a folder's aspects (normalised mutual information)",
        *(mean(each[key] for each in columns) for key in ("chance", "k_means")),
        mean(max(each["k_means"], each["k_means_told"]) for each in columns),
        mean(each["ours"] for each in columns),
    )


def _copies():
    def best(*methods):
        both = (["pacs"], ["actions"])
        return mean(max(copy_counts(e, names)["F1"] for e in methods) for names in both)

    return "finding duplicates (F1)", 0, best("stock"), best("stock", "hash"), best("ours")


def headline():
    rows = [
        [title, f"{chance:.0f}"]
        + [f"**{each:.0f}**" if each == max(figures) else f"{each:.0f}" for each in figures]
        for title, chance, *figures in (*_searches(), _change(), _discovery(), _copies())
    ]
    return table(["", "chance", "stock SigLIP", "strongest simple method", "aspect-fsl"], rows)


def taught():
    every, unseen = specialist_groups().values()
    groups = {
        f"{len(every)} specialist aspects": every,
        f"the {len(unseen)} of them that nothing was trained or tuned on": unseen,
        "6 aspects of ordinary photos": aspects_of("photos", PHOTOS.__contains__),
    }
    rows = []
    for title, aspects in groups.items():
        row = [title, f"{label_means(aspects, '1', 'ours')['chance']:.0f}"]
        for shots in SHOTS:
            both = [label_means(aspects, shots, method)["accuracy"] for method in (RIVAL, "ours")]
            row += [f"**{each:.0f}**" if each == max(both) else f"{each:.0f}" for each in both]
        rows.append(row)
    header = [f"one label: {RIVAL}", "aspect-fsl", f"five: {RIVAL}", "aspect-fsl"]
    return table(["pictures labelled right, in %", "chance", *header], rows)


def costs():
    found, runs = saved("install")["figures"], [saved(name)["figures"] for name in SIZES]
    rates = [saved(name)["figures"]["per_second"] for name in CPUS]

    def cells(side, rate, searches):
        own = install_cells(found[side])
        return [
            *(
                f"{own[build, 'download_gb']} / {own[build, 'disk_gb']}"
                for build in ("default", "cpu_only")
            ),
            own["model_gb"],
            *(f"{own[job, 'seconds']} s, {own[job, 'peak_gb']} GB" for job in ("index", "search")),
            " / ".join(f"{each[rate]:.1f}" for each in rates),
            searches,
        ]

    titles = [
        "`pip install`: GB to download / on disk",
        "the same with a CPU-only torch",
        "the model: GB to download, once",
        f"a first index, of {found['photos']} photos, on one core: time, peak memory",
        "a first search by words, likewise",
        "photos indexed a second, on two cores: with bf16 / with only AVX2",
        "searches a second on one core, among " + " / ".join(f"{e['rows']:,}" for e in runs),
    ]
    ratios = {
        e: cell([run["ours"][e] / run["faiss_flat"] for run in runs]) for e in runs[0]["ours"]
    }
    ours = "{saved} times that in a saved aspect, {plain} plainly, {text} by text, {examples} by examples, "
    ours += "{twenty_marks} by twenty marks"
    columns = (
        cells(
            "stock", "batches", f"{cell([e['faiss_flat'] for e in runs])} with faiss's flat index"
        ),
        cells("ours", "ours", ours.format(**ratios)),
    )
    header = ["on x86 Linux", "stock SigLIP", "aspect-fsl"]
    return table(header, zip(titles, *columns, strict=True))
