"""Pictures of tasks."""

import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.outputs import staged_output
from aspect_fsl.data.tasks import Tasks
from aspect_fsl.data.text import valid
from aspect_fsl.encoding.features import embed_features, encode
from aspect_fsl.evaluation.scoring import Distances, measure
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import read_image, read_scaled
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.shapes.episodes import as_tasks

THUMBNAIL = 224
MOST_SHOWN = 30
FIGURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")
CELL_INCHES = 1.5
RIGHT, WRONG, QUERY, BOX = "#1a7f37", "#cf222e", "#444444", "#ffd400"


def show_episode(episode: Mapping[str, Any], images: Any) -> Figure:
    """Draw a row of an `episodes` config, with `images = load_dataset(..., split="train")`."""
    return draw_tasks(
        as_tasks([dict(episode)]), lambda id: read_image(images[id]["image"], THUMBNAIL)
    )


def episode_figure(model: AspectCTMModel, catalog: Catalog, tasks: Tasks) -> Figure:
    """A few tasks with the model's distances and its choices."""
    used, tasks = tasks.compacted()
    catalog = catalog.subset(used)
    embeddings = embed_features(model, encode(model, catalog))
    return draw_tasks(
        tasks, lambda id: catalog.read(id, THUMBNAIL), measure(model, embeddings, tasks)
    )


def task_sheet(catalog: Catalog, tasks: Tasks | None) -> Figure:
    """Two sample tasks for each aspect."""
    if tasks is None:
        raise InputError(f"{catalog.name} holds no task to draw; leave out --plot.")
    rows = np.concatenate(
        [np.flatnonzero(tasks.aspect == name)[:2] for name in np.unique(tasks.aspect)]
    )
    shown = replace(tasks, per_episode=1).episodes(rows[:MOST_SHOWN])
    return draw_tasks(shown, lambda id: catalog.read(id, THUMBNAIL))


class Shown(NamedTuple):
    file: str | Path | bytes
    caption: str
    name: str = ""
    box: Sequence[float] | None = None


def first_shown(hits: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if len(hits) > MOST_SHOWN:
        warnings.warn(f"The plot shows the first {MOST_SHOWN} of {len(hits):,}.", stacklevel=2)
    return hits[:MOST_SHOWN]


def ranking_figure(
    asked: Sequence[Shown], ranked: Sequence[Shown], heading: str, background: Sequence[int]
) -> Figure:
    """What was given above the best results."""
    columns = min(6, max(len(asked), len(ranked), 4))
    top = -(-len(asked) // columns)
    figure, grid = picture_grid(top - (-len(ranked) // columns), columns)
    # Room for the heading and the names.
    figure.set_figheight(figure.get_figheight() + 0.3 + 0.15 * len(grid))

    def draw(axes: Axes, each: Shown, title: str, frame: str | None) -> None:
        show(axes, read_image(each.file, THUMBNAIL, background), title, frame)
        name = textwrap.fill(valid(Path(each.name).name), 26, max_lines=2, placeholder="...")
        axes.set_xlabel(name, fontsize=7, parse_math=False)
        if each.box is not None:
            _draw_box(axes, each.box, read_scaled(each.file, THUMBNAIL).size)

    for axes, each in zip(grid.flat, asked, strict=False):
        draw(axes, each, each.caption, QUERY if each.caption == "query" else None)
    for rank, (axes, each) in enumerate(zip(grid[top:].flat, ranked, strict=False), 1):
        draw(axes, each, f"{rank}. {each.caption}", RIGHT if rank == 1 else None)
    figure.suptitle(valid(heading), parse_math=False)
    return figure


def _draw_box(axes: Axes, box: Sequence[float], size: tuple[int, int]) -> None:
    """A picture of these proportions lies in the middle of its square."""
    sides = THUMBNAIL * np.divide(size, max(size))
    start, end = np.reshape(box, (2, 2)) * sides + (THUMBNAIL - sides - 1) / 2
    for colour, width in (("black", 3), (BOX, 1.5)):
        outline = Rectangle(tuple(start), *(end - start), fill=False, color=colour, linewidth=width)
        axes.add_patch(outline).set(clip_on=False, in_layout=False)


def check_figure_path(path: Path | None) -> None:
    if path and path.suffix.lower() not in FIGURE_SUFFIXES:
        raise InputError(
            f"Cannot save a figure as {path}; end its name in {', '.join(FIGURE_SUFFIXES)}."
        )


def save_figure(figure: Figure, path: Path) -> None:
    with staged_output(path) as file:
        figure.savefig(file)


def draw_tasks(
    tasks: Tasks, picture: Callable[[int], Image.Image], distances: Distances | None = None
) -> Figure:
    """One row a task: the query, the candidates, and the examples if they are given apart."""
    apart = 0 if np.array_equal(tasks.examples, tasks.candidates) else tasks.examples.shape[1]
    figure, grid = picture_grid(len(tasks), 1 + tasks.candidates.shape[1] + apart)
    for row, cells in enumerate(grid):
        show(cells[0], picture(int(tasks.query[row])), "query", QUERY)
        cells[0].set_ylabel(tasks.aspect[row], fontweight="bold", parse_math=False)
        chosen = None if distances is None else int(distances.to_candidates[row].argmin())
        for place, id in enumerate(tasks.candidates[row].tolist()):
            role = {tasks.answer[row]: "answer", tasks.negative[row]: "negative"}.get(
                place, "auxiliary"
            )
            frame = RIGHT if role == "answer" else WRONG if place == chosen else None
            show(cells[1 + place], picture(id), role, frame)
            if distances is not None:
                text = f"{distances.to_candidates[row, place]:.3g}" + (
                    " (closest)" if place == chosen else ""
                )
                cells[1 + place].set_xlabel(text, fontweight="bold" if place == chosen else None)
        for place in range(apart):
            show(cells[place - apart], picture(int(tasks.examples[row, place])), "example")
    return figure


def picture_grid(rows: int, columns: int) -> tuple[Figure, np.ndarray]:
    figure = Figure(
        figsize=(CELL_INCHES * columns, (CELL_INCHES + 0.35) * rows), layout="constrained"
    )
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.set(xticks=[], yticks=[], frame_on=False)
    return figure, grid


def show(axes: Axes, picture: Image.Image, title: str, frame: str | None = None) -> None:
    axes.imshow(picture)
    axes.set_title(title, fontsize=10, color=frame or "black", parse_math=False)
    if frame:
        axes.set_frame_on(True)
        axes.spines[:].set(color=frame, linewidth=2.5)
