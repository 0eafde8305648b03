"""The manual's commands and examples run, and its links and tables are current."""

import re
import shlex
from pathlib import Path

import pytest

from gatescope.compatibility.findings import DEFECTS
from gatescope_app.cli import COMMANDS
from tests.support.cli import run_cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [line for line in lines if line.startswith("gatescope")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [p for p in PAGES if commands(p) or blocks(p, "python")], ids=lambda page: page.stem
)
def test_the_examples_run_in_order(page, tmp_path, monkeypatch, qapp):
    (tmp_path / "sample_models").symlink_to(ROOT / "sample_models")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GATESCOPE_CONFIG", str(tmp_path / "config"))
    monkeypatch.setattr("gatescope.tuning.procedure.MAX_TRIALS", 40)
    for line in commands(page):
        _, *words = shlex.split(line, comments=True)
        if not words or words[0] not in COMMANDS:  # the window, which would wait for its user
            words = ["screenshot", *words, "--out", "window.png"]
        outcome = run_cli(*words)
        assert outcome.status == int(line.endswith("# exits 1")), f"{line}\n{outcome.stderr}"
    for example in blocks(page, "python"):
        exec(example, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), anchor


def test_every_defect_is_listed_with_its_severity():
    page = (ROOT / "docs" / "runtimes.md").read_text("utf-8")
    listed = dict(re.findall(r"^\| `([\w-]+)` \|[^|]*\| (\w+) \|", page, re.M))
    assert {defect.code: defect.severity for defect in DEFECTS}.items() <= listed.items()
