"""What a newcomer is shown first, on the command line and in Python."""

import re

import pytest
from typer.main import get_command

import aspect_fsl
from aspect_fsl_cli.help_pages import FLAGS
from aspect_fsl_cli.main import app

COMMANDS = get_command(app).commands


@pytest.fixture(autouse=True)
def terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def test_help_gives_each_command_one_line_and_starts_with_four(command):
    page = command("--help")
    listed = page[page.index("Start here:") : page.index("Options:")]
    rows = [line.split()[0] for line in listed.splitlines() if line.startswith(" ")]
    assert rows[:4] == ["app", "index", "describe", "search"]
    assert sorted(rows) == sorted(COMMANDS)
    assert "\n    aspect-fsl index photos --output photos-index\n" in page


@pytest.mark.parametrize("name", FLAGS)
def test_a_long_command_lists_each_flag_once_under_its_headings(command, name):
    page = command(name, "--help")
    flags = [each.opts[0] for each in COMMANDS[name].params if each.param_type_name == "option"]
    listed = re.findall(r"^  (--[\w-]+)", page[page.index(":\n  ") :], flags=re.MULTILINE)
    assert sorted(listed) == sorted(flags)
    assert all(f"\n{title}:\n" in page for title in FLAGS[name])


def test_the_package_shows_its_public_names_alone_and_introduces_each():
    assert [name for name in dir(aspect_fsl) if name[:2] != "__"] == sorted(aspect_fsl.__all__)
    introduced = re.findall(r"^    (\w+(?:, \w+)*)(?:  |$)", aspect_fsl.__doc__, flags=re.MULTILINE)
    assert ", ".join(introduced).split(", ") == aspect_fsl.__all__
