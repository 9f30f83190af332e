import csv
import itertools
import json
import os
import re
import subprocess
from html.parser import HTMLParser

import pytest

from runner.__main__ import main
from tests.support import measure
from tests.synthetic import made_up_run

HOSTILE = "=1+<script>document.title=7</script><img src=x>|$x^$"


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


def in_chromium(path):
    options = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    options += ["--disable-quic", "--disable-component-update", "--disable-sync", "--dump-dom"]
    options += ["--no-sandbox"] * (os.geteuid() == 0) + [
        f"--user-data-dir={path.parent / 'profile'}"
    ]
    done = subprocess.run(
        ["chromium", *options, path.as_uri()], capture_output=True, text=True, timeout=120
    )
    return Page(done.stdout)


def test_users_text_stays_text(tmp_path, chromium):
    words = [f"label='{HOSTILE}',b", "batch=1,2,3,4", f"question={HOSTILE}"]
    folder = made_up_run(tmp_path, words, lambda c: HOSTILE if c.batch == 3 else 9)
    assert main(["report", str(folder)]) == 0
    page = in_chromium(folder / "report.html")
    assert not {"script", "img"} & set(page.tags)
    assert page.text.count(HOSTILE) > 4
    assert all(link.startswith("#") for link in page.links)
    with (folder / "report.csv").open(encoding="utf-8-sig", newline="") as stream:
        assert {row["label"] for row in csv.DictReader(stream)} == {"b", f"'{HOSTILE}"}
    prose = re.sub(r"(?ms)^(```+).*?^\1$", "", (folder / "report.md").read_text())
    assert not re.search(r"(?<!\\)<", prose)


def test_a_real_run_with_every_kind_of_chart_and_its_trace(tmp_path, intel, chromium):
    summary = measure(
        tmp_path, *intel, "experiment=submission,pingpong,queue_order", "idle_us=0", "samples=20"
    )
    assert main(["report", summary.attrs["folder"], "-o", str(tmp_path / "out.html")]) == 0
    page = in_chromium(tmp_path / "out.html")
    order = "Findings", "Where one launch's time goes", "A typical sample", "Host overhead, ("
    order += "Kernel source", "Resolved config", "To repeat it"
    places = [page.text.index(part) for part in order]
    assert places == sorted(places)
    assert 3 < page.tags.count("svg") == page.tags.count("figure") <= 6
    assert "its kernel? What does a round trip of one integer cost? Do my" in page.text

    events = json.loads((tmp_path / "out.trace.json").read_text())["traceEvents"]
    slices = sorted((e["tid"], e["ts"], e["dur"]) for e in events if e["ph"] == "X")
    assert {"first", "second", "third", "vector_add"} <= {event["name"] for event in events}
    # Perfetto drops slices that overlap on one track.
    assert all(a[0] != b[0] or a[1] + a[2] <= b[1] + 1e-6 for a, b in itertools.pairwise(slices))


@pytest.mark.slow
def test_a_thousand_cells_and_two_folders_stay_small(tmp_path):
    words = ["batch=range(1,51)", "label=range(10)", "rounds=6"]
    folders = [
        str(made_up_run(tmp_path / name, words, lambda c: 5 + c.batch))
        for name in ("monday", "friday")
    ]
    assert main(["report", *folders]) == 0
    markup = (tmp_path / "monday" / "report.html").read_text()
    assert len(markup) < 2e6
    assert all(text in markup for text in ("8 of 20 series", "<summary>1,000 rows", "friday"))
