"""What --help shows: the commands, and the flags of the longer ones, under headings."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

# Click leaves a paragraph that starts with \b as it is.
START = """Search, sort and match pictures in the respect that you mean.

\b
Try:
  aspect-fsl app photos
  aspect-fsl index photos --output photos-index
  aspect-fsl search photos-index query.png --aspect colour
"""
END = "aspect-fsl COMMAND --help lists a command's flags."

# Click would show the start of each docstring, cut off at the terminal's edge.
COMMANDS = {
    "Start here": {
        "app": "Explore a folder of pictures in a browser.",
        "index": "Read a folder, a feed or a bucket once, into an index.",
        "describe": "Find the aspects that an index's pictures differ in.",
        "search": "Find pictures by words, or like a query in an aspect.",
    },
    "Teach from a few labels": {
        "fit": "Teach a small model from labelled pictures.",
        "classify": "Label pictures with a taught model, or by words.",
        "suggest": "List the pictures of an index to label next.",
        "export": "Write an aspect as vectors, a model or an ONNX file.",
    },
    "Sort a collection": {
        "label": "Give every picture a value, or sort them into folders.",
        "duplicates": "List the sets of copies.",
        "neighbours": "Write every picture's hits into a table.",
        "aspects": "List an index's aspects, or save one of your own.",
    },
    "Serve a catalogue": {
        "serve": "Serve an index over HTTP.",
        "copy": "Copy an index into PostgreSQL.",
    },
    "Without an index": {
        "match": "Rank a few candidates by their likeness to a query.",
        "cache": "List or clear what is kept on disk to save time.",
    },
    "Measure and train": {
        "evaluate": "Score an index beside stock SigLIP, or test a model.",
        "inspect": "Show what can be learned from a collection.",
        "train": "Train a model on your pictures.",
        "study": "Collect people's choices in a browser, to train on.",
        "demo": "Train and test on the thesis's task.",
        "dataset": "Write the thesis's shapes as a data set.",
    },
}

_SEARCH = {
    "Which aspect": "aspect values example group applies-to",
    "Words, parts and changes": "text box focus change differ",
}
# A flag that is not named here comes last, under "Other options".
FLAGS = {
    "index": {
        "Start here": "output skip-unreadable overwrite",
        "The table": "table file-column multiple encoding decimal",
        "The model": "model backbone image-size regions vocabulary precision",
        "Feeds, buckets and Ray": "connections ray",
    },
    "search": _SEARCH
    | {
        "Which hits": "like dislike where top-k offset min-score one-per exclude-query exact",
        "Output": "plot copy-to link json",
    },
    "aspects": {"Teach it": "labels encoding column ordered triplets model"}
    | _SEARCH
    | {"Marks and filters": "query like dislike where"},
    "evaluate": {
        "Your labels": "table file-column encoding aspects",
        "For an index": "by queries holdout",
        "For a model": "config num-examples answers skip-unreadable precision",
        "For a model, N-way K-shot": "label ways shots episodes classifier",
    },
    "train": {
        "The run": "output-dir preset seeds resume overwrite",
        "What to learn from": "aspects label answers self-supervised collections",
        "The data": "holdout table file-column encoding bins skip-unreadable",
        "The model": "model backbone pretrained traversal pooling stages image-size background "
        "views weight-free",
        "Training": "loss margin fine-tune backbone-lr-scale dropout augment patience precision",
        "With --label": "mining classes-per-batch images-per-class symmetries",
    },
}


class Program(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, lines in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), line) for name, line in lines.items()])
        with formatter.section("Options"):
            formatter.write_dl([each.get_help_record(ctx) for each in self.get_params(ctx)])


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        if self.name not in FLAGS:
            return super().format_options(ctx, formatter)
        rows = {
            each.opts[0]: row for each in self.get_params(ctx) if (row := each.get_help_record(ctx))
        }
        sections = {"Arguments": [rows.pop(name) for name in list(rows) if name[0] != "-"]}
        for title, flags in FLAGS[self.name].items():
            sections[title] = [rows.pop(f"--{flag}") for flag in flags.split()]
        for title, own in (sections | {"Other options": list(rows.values())}).items():
            if own:
                with formatter.section(title):
                    formatter.write_dl(own)
