"""The manual agrees with itself and with results/examples."""

import re
import socket

import pandas as pd
import pytest

from tests.support import QUICK, ROOT
from tools import examples

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def prose_of(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors_in(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose_of(page)):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors_in(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken


@pytest.mark.parametrize(
    "page", ["README.md", "docs/low-latency.md", "docs/analysis.md", "docs/cuda.md"]
)
def test_quoted_times_are_those_of_the_examples(page):
    reports = "".join(file.read_text() for file in examples.EXAMPLES.glob("*/report.md"))
    quoted = re.findall(r"[\d.,]+ µs \[.*?\]", (ROOT / page).read_text())
    assert quoted
    assert [text for text in quoted if text not in reports] == []


def test_an_example_shows_nothing_of_its_machine(tmp_path, intel, monkeypatch):
    monkeypatch.setenv("TBB_FOLDER", "/some/where")
    examples.measure("own", ["--config-dir", "examples", "kernel=stage", *QUICK, *intel], tmp_path)
    report = (tmp_path / "own" / "report.md").read_text()
    assert pd.read_parquet(tmp_path / "own" / "summary.parquet").host.tolist() == ["lab"]
    assert "launchlab --config-dir examples kernel=stage" in report
    assert not re.search(rf"/some/where|/tmp|{ROOT}|\b{socket.gethostname()}\b", report)
