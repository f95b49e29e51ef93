"""The entry point: the list of commands, and one line for each kind of mistake."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout, suppress
from functools import partial
from importlib import import_module
from importlib.metadata import version
from typing import Annotated, Any

import typer

from aspect_fsl_cli import (
    aspects,
    cache,
    describe,
    gallery,
    help_pages,
    inspect,
    learn,
    pages,
    study,
    teach,
    use,
    whole,
)
from aspect_fsl_cli.printing import say

# What typer makes of Ctrl-C.
INTERRUPTED = 130


def new_app(**settings: Any) -> typer.Typer:
    return typer.Typer(
        **settings,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


app = new_app(cls=help_pages.Program, help=help_pages.START, epilog=help_pages.END)
_command = partial(app.command, cls=help_pages.Command)
_command(context_settings=learn.PASS_UNKNOWN_FLAGS)(learn.demo)
_command()(learn.dataset)
_command()(inspect.inspect)
_command(context_settings=learn.PASS_UNKNOWN_FLAGS, options_metavar="[DATA...] [OPTIONS]")(
    learn.train
)
_command()(learn.evaluate)
_command()(use.match)
_command()(use.classify)
_command()(gallery.index)
_command()(describe.describe)
_command()(gallery.search)
_command()(aspects.aspects)
_command()(aspects.label)
_command()(whole.duplicates)
_command()(whole.neighbours)
_command()(teach.fit)
_command()(teach.suggest)
_command()(teach.export)
_command()(gallery.copy)
_command()(pages.serve)
_command()(study.study)
_command()(pages.app)
_command()(cache.cache)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    modules: Annotated[
        list[str] | None,
        typer.Option(
            "--import", metavar="MODULE", help="Import a module that registers a traversal."
        ),
    ] = None,
) -> None:
    for module in modules or ():
        sys.path.append(os.getcwd())
        try:
            import_module(module.removesuffix(".py"))
        except (ModuleNotFoundError, ValueError) as error:
            raise typer.BadParameter(f"importing {module} failed: {error}") from None
    if show_version:
        print(f"aspect-fsl {version('aspect-fsl')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def _with_dashes(word: str) -> str:
    flag, equals, value = word.partition("=")
    return flag.replace("_", "-") + equals + value if word.startswith("--") else word


def run(command: typer.Typer, words: Sequence[str]) -> int:
    """Run a command line, and return its exit status."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A Windows console or pipe may lack the letters of a file's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Under a launcher, the first process speaks for all.
    silent = "LOCAL_RANK" in os.environ and os.environ.get("RANK", "0") != "0"
    with warnings.catch_warnings(), redirect_stdout(io.StringIO()) if silent else nullcontext():
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
        # The image reader refuses such files itself, by name.
        warnings.filterwarnings("ignore", message=".*decompression bomb")
        try:
            status = command(list(map(_with_dashes, words)), standalone_mode=False) or 0
            if status == INTERRUPTED:
                say("interrupted")
            return status
        except typer.TyperException as error:
            say(f"error: {error.format_message()}")
            return 2
        except OSError as error:
            say(
                f"error: {error.filename}: {error.strerror}"
                if error.filename
                else f"error: {error}"
            )
            return 1
        except ValueError as error:
            from aspect_fsl import InputError

            if not isinstance(error, InputError):
                raise
            say(f"error: {error}")
            return 1


def main(words: Sequence[str] | None = None) -> None:
    sys.exit(run(app, sys.argv[1:] if words is None else words))


def program() -> None:
    """As `main`, in a process of its own."""
    status = run(app, sys.argv[1:])
    # These leave nothing unwritten. Taking torch apart would add a quarter to a search's time, and
    # aborts the process if a page's thread is still at work in it.
    if sys.argv[1:2] in (["search"], ["app"], ["study"]):
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)
    sys.exit(status)
