"""The manual's examples: each Python block, and each ghostgpu or pytest command in a shell or console block."""

import re
import shlex
import shutil
import sys

import pytest
import yaml
from processes import GHOSTGPU, LOOPBACK, ROOT, python, run

pytestmark = pytest.mark.thorough
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    return [
        block
        for page in PAGES
        for block in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
    ]


COMMANDS = {
    tuple(shlex.split(line, comments=True)): "exits with 1" in line
    for block in blocks("(?:sh|console)")
    for line in re.sub(r"(?m)^\$ ", "", block).splitlines()
    if line.startswith(("ghostgpu ", "pytest ")) and line != "pytest -q"
}


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    for name in "train.py", "race.py":
        shutil.copy(ROOT / "examples" / name, tmp_path)
    (tmp_path / "test_model.py").write_text(
        "\n".join(b for b in blocks("python") if "def test_" in b)
    )
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_a_command(words):
    program = GHOSTGPU if words[0] == "ghostgpu" else [sys.executable, "-m", "pytest"]
    rest = [sys.executable if word == "python" else word for word in words[1:]]
    done = run([*program, *rest], int(COMMANDS[words]), **LOOPBACK)
    assert done.stdout or "Error: " in done.stderr
    assert "skipped in" not in done.stdout


@pytest.mark.parametrize(
    "source", [block for block in blocks("python") if "def test_" not in block]
)
def test_a_python_example(source):
    run(python(source))


def test_the_workflow_ends_with_a_command_that_is_tested():
    (workflow,) = map(yaml.safe_load, blocks("yaml"))
    assert tuple(workflow["jobs"]["test"]["steps"][-1]["run"].split()) in COMMANDS


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]
