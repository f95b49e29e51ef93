"""Imports run one way: down the table in docs/architecture.md."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_each_package_imports_only_those_below_it():
    section = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").split("## The code")[1]
    rows = re.findall(r"^\| (`.*?) \|", section.split("\n## ")[0], flags=re.MULTILINE)
    depth = {name: place for place, row in enumerate(rows) for name in re.findall(r"`(\w+)`", row)}
    package, upward = ROOT / "src/aspect_fsl", []
    for file in set(package.rglob("*.py")) - {package / "__init__.py"}:
        own = file.relative_to(package).with_suffix("").parts[0]
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or each.name for each in node.names]
                ours = {
                    name.removeprefix("aspect_fsl.") for name in names if name[:10] == "aspect_fsl"
                }
                others = {name.split(".")[0] for name in ours} - {own}
                upward += [
                    (file.name, name) for name in others if depth.get(name, -1) <= depth[own]
                ]
    assert upward == []


def test_help_imports_no_heavy_library():
    code = "from aspect_fsl_cli.main import *; run(app, ['--help']); import aspect_fsl; "
    code += "dir(aspect_fsl); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("False\n")


def test_the_architecture_names_each_file_of_search_aspects_ingest_and_stores():
    page, package = (
        (ROOT / "docs/architecture.md").read_text(encoding="utf-8"),
        ROOT / "src/aspect_fsl",
    )
    for name in ("search", "aspects", "ingest", "stores"):
        table = page.split(f"| `{name}/` |")[1].split("\n\n")[0]
        files = {
            each.relative_to(package / name).as_posix()
            for each in package.glob(f"{name}/**/[a-z]*.py")
        }
        assert set(re.findall(r"^\| `(\S+)` \|", table, flags=re.MULTILINE)) == files


@pytest.mark.parametrize(
    ("flags", "needed"),
    [([], "set()"), (["--where=side=left", "--where=price=..9"], "{'pyarrow'}")],
)
def test_a_search_by_name_imports_nothing_that_encodes(built, flags, needed):
    heavy = "{'transformers', 'timm', 'accelerate', 'pandas', 'pyarrow'} & set(sys.modules)"
    code = f"from aspect_fsl_cli.main import *; assert not run(app, sys.argv[1:]); print({heavy})"
    words = [
        "search",
        built / "index",
        "images/red-small-left-0-0.png",
        "--aspect=colour",
        *flags,
    ]
    assert subprocess.check_output([sys.executable, "-c", code, *words], text=True).endswith(
        f"{needed}\n"
    )


@pytest.mark.slow
def test_labelling_warns_of_nothing(built, tmp_path):
    words = ["label", built / "index", "--aspect=colour", "--output", tmp_path / "labels.csv"]
    done = subprocess.run([sys.executable, "-m", "aspect_fsl_cli", *words], capture_output=True)
    assert (done.returncode, b"warning" in done.stderr) == (0, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "imports",
    [
        "import aspect_fsl, transformers",
        "import transformers, aspect_fsl",
        "from aspect_fsl import AspectCTMConfig; import transformers",
        "from aspect_fsl import train; import transformers",
    ],
)
def test_the_model_is_registered_whatever_is_imported_first(imports):
    code = f"{imports}; transformers.pipeline('aspect-matching', model='tests/stored/v1/ctm')"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True, stdin=subprocess.DEVNULL)
