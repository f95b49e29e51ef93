"""The tables of suggested labels, ordered values and choices. Run alone, it draws the README's plot."""

from statistics import mean

from tables_of_specialists import aspects_of
from tabulating import ROOT, TEST_ONLY, cell, saved, table

METHODS = {
    "suggested": "aspect-fsl, suggested",
    "random": "aspect-fsl, at random",
    "DINOv2, asking": "DINOv2, uncertainty sampling",
    "DINOv2": "DINOv2, at random",
    "SigLIP 2, asking": "SigLIP 2, uncertainty sampling",
    "SigLIP 2": "SigLIP 2, at random",
}
ROUNDS = "1", "2", "3", "5", "10"


def _groups(result, is_kept=bool):
    every, unseen = (
        list(filter(is_kept, aspects_of(result, each))) for each in (bool, TEST_ONLY.__contains__)
    )
    return {f"all {len(every)}": every, f"the {len(unseen)} unseen": unseen}


def _mean(aspects, method, turn, key="accuracy"):
    return 100 * mean(e[method][turn][key] for e in aspects if key in e[method][turn])


def _chance(aspects):
    return 100 * mean(each["chance"] for each in aspects)


def suggestions():
    groups = _groups("suggestions")
    rows = [
        [title, *(cell([_mean(e, method, turn) for e in groups.values()]) for turn in ROUNDS)]
        for method, title in METHODS.items()
    ]
    rows += [["chance", *[cell(list(map(_chance, groups.values())))] * len(ROUNDS)]]
    return table([f"{' / '.join(groups)}; labels a value", *ROUNDS], rows, "suggestions")


def labels_to_match():
    turns = "5", "10", "15", "20", "25"
    title, aspects = next(iter(_groups("suggestions", lambda e: turns[-1] in e["DINOv2"]).items()))
    rows = [
        [name, *(cell(_mean(aspects, key, e)) if e in aspects[0][key] else "" for e in turns)]
        for key, name in METHODS.items()
        if key != "random"
    ]
    return table([f"{title.removeprefix('all ')} aspects; labels a value", *turns], rows)


def expected_accuracy():
    def cells(aspects, method, turn):
        def of(key):
            return _mean(aspects, method, turn, key)

        def accepted(precision):
            share = of(f"accepted at {precision}")
            right = cell(100 * of(f"right at {precision}") / share) if share >= 1 else "none"
            return f"{cell(share)} / {right}"

        return (
            *(cell(of(key)) for key in ("error", "inside", "width")),
            accepted(0.9),
            accepted(0.95),
        )

    rows = [
        [f"{group}: {turn} a value, {way}", *cells(aspects, method, turn)]
        for group, aspects in _groups("suggestions").items()
        for method, way in (("suggested", "suggested"), ("random", "at random"))
        for turn in ("2", "5", "10")
    ]
    header = ["mean error", "inside the interval", "its width"]
    return table(["", *header, *(f"precision {e}: accepted / right" for e in (0.9, 0.95))], rows)


def new_pictures():
    def cells(aspects, shots):
        yield from (cell(_mean(aspects, f"fit, {e}", shots)) for e in ("SigLIP 2", "DINOv2"))
        for method in ("fit", "fit, unlabelled"):
            yield cell([_mean(aspects, method, shots, e) for e in ("accuracy", "error", "inside")])

    rows = [
        [f"{group}: {shots} of each value", cell(_chance(aspects)), *cells(aspects, shots)]
        for group, aspects in _groups("suggestions").items()
        for shots in ("1", "5")
    ]
    return table(
        ["", "chance", "SigLIP 2", "DINOv2", "`fit`", "`fit` with unlabelled pictures"], rows
    )


def ordered_values():
    rows = [
        [
            group,
            *(cell(mean(e["order"][key] for e in aspects)) for key in ("chance", "ridge", "ours")),
        ]
        for group, aspects in _groups("triplets_and_order", lambda e: "order" in e).items()
    ]
    return table(
        ["Spearman", "chance", "ridge on stock SigLIP", "ours"], rows, "triplets_and_order"
    )


def triplets():
    materials = saved("triplets_and_order")["figures"]["materials"]
    groups = {k: [e["triplets"] for e in own] for k, own in _groups("triplets_and_order").items()}
    found = {
        f"{group}: {int(count):,} choices": [each | each[count] for each in aspects]
        for group, aspects in (groups | {"materials": [materials]}).items()
        for count in ("30", "300", "3000")
    }
    found[f"materials: all {materials['votes']:,}"] = [materials | materials["all"]]
    found["materials, for queries that no choice shows"] = [materials["new_materials"]]
    keys = "chance", "stock", "plain", "logistic", "ours", "reported"
    rows = [
        [title, *(cell(mean(e[key] for e in own)) for key in keys)] for title, own in found.items()
    ]
    header = ["chance", "stock SigLIP", "our plain similarity", "logistic regression", "ours"]
    return table(["agreement", *header, "what `define` said"], rows)


def teaching_speed():
    found = saved("teaching_speed")["figures"]
    model, triplet_seconds = found["model"], saved("triplets_and_order")["figures"]["seconds"]

    def seconds(*figures):
        return " / ".join(f"{each:.2f} s" for each in figures)

    def rates(whose):
        return cell([model[whose][each] for each in ("fp32", "auto")])

    more = " / ".join(found["fitting"])
    rows = [
        [
            f"`fit` apart from encoding: 100 labels, with {more} unlabelled",
            seconds(*found["fitting"].values()),
        ],
        ["a first `fit` of those photos, with loading and encoding", seconds(model["fit"])],
        ["that model's size", f"{model['megabytes']:.1f} MB"],
        ["saving / loading it", seconds(model["save"], model["load"])],
        ["`predict`, photos a second: fp32 / `auto`", rates("ours")],
        ["stock SigLIP with logistic regression, likewise", rates("stock")],
        [
            "one photo: `predict` / `aspect-fsl classify` with its start",
            seconds(model["one"], model["command"]),
        ],
        ["`define` from 300 / 100,000 triplets", seconds(*triplet_seconds.values())],
    ]
    sizes = " / ".join(f"{int(each):,}" for each in found["index"])
    for key, title in {
        "first": "`suggest`, the first ten",
        "next": "`suggest`, the next ten",
        "http": "`POST /suggest`",
        "command": "`aspect-fsl suggest` with its start",
        "define": "`define` from 100 labels",
        "label": "a first `label`",
        "predict": "`POST /predict` of an upload",
        "vectors": "`POST /vectors` of an upload",
    }.items():
        rows.append(
            [f"{title}, among {sizes}", seconds(*(e[key] for e in found["index"].values()))]
        )
    return table(["", "measured"], rows, "teaching_speed", "triplets_and_order")


def plot():
    from matplotlib.figure import Figure

    figure, labels = Figure((9, 3.7), dpi=110, layout="constrained"), list(map(int, ROUNDS))
    colours = {"aspect-fsl": "#0b62c4", "DINOv2": "#d2691e", "SigLIP 2": "#6b6b6b"}
    groups = _groups("suggestions").items()
    titles = "{} specialist aspects", "the {} that nothing was tuned on"
    for axes, title, (_, aspects) in zip(
        figure.subplots(1, 2, sharey=True), titles, groups, strict=True
    ):
        for method, name in METHODS.items():
            style = {"ls": "--" if "random" in name else "-", "color": colours[name.split(",")[0]]}
            axes.plot(
                labels, [_mean(aspects, method, e) for e in ROUNDS], marker=".", label=name, **style
            )
        axes.axhline(_chance(aspects), color="black", lw=0.8, ls=":", label="chance")
        axes.set(
            title=title.format(len(aspects)), xlabel="labels a value", xticks=labels, ylim=(10, 100)
        )
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.25)
    figure.axes[0].set_ylabel("pictures labelled right, %")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(ROOT / "docs/images/labels.png")


if __name__ == "__main__":
    plot()
