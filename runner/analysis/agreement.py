"""Whether backends computed the same from the same data, where no `expect` says what is right."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from runner.analysis.contrasts import shown
from runner.analysis.finding import Finding, Tag
from runner.analysis.rows import MeasuredRow
from runner.analysis.wording import Narrator, api_of
from runner.planning.cells.identity import canonical, work_settings

MOST_WARNINGS = 5


def other_results(narrator: Narrator) -> Iterator[Finding]:
    results = narrator.results
    if len({row.backend for row in results.ok}) < 2:
        return
    # For each work, one cell of each backend on each device.
    groups: defaultdict[str, dict[tuple[str, str], MeasuredRow]] = defaultdict(dict)
    for row in filter(results.fingerprints, results.ok):
        work = canonical(work_settings(results.settings_of(row)))
        groups[work].setdefault((row.backend, row.where), row)
    firsts = (next(_differences(narrator, [*rows.values()]), None) for rows in groups.values())
    yield from itertools.islice(filter(None, firsts), MOST_WARNINGS)


def _differences(narrator: Narrator, rows: list[MeasuredRow]) -> Iterator[Finding]:
    for first, second in itertools.combinations(rows, 2):
        if first.backend == second.backend:
            continue
        ours, theirs = map(narrator.results.fingerprints, (first, second))
        for name in (name for name in ours if name in theirs):
            if elements := ours[name].first_difference(theirs[name]):
                yield _described(narrator, first, second, name, elements)


def _described(
    narrator: Narrator, first: MeasuredRow, second: MeasuredRow, name: str, elements: range
) -> Finding:
    last = f" to {elements[-1]:,}" if len(elements) > 1 else ""
    groups = ", and set local_size if it depends on the work-groups"
    text = (
        f"{api_of(first)} and {api_of(second)} computed different results from the same data"
        f"{narrator.at(first, 'backend', 'where')}: {shown(name)} differs beyond rounding, first "
        f"at element {elements[0]:,}{last}. So their times are not of the same work. Give it an "
        f"`expect` to see which is right{'' if first.kernel_local_size else groups}. If it is "
        "only rounding, raise its rtol or atol."
    )
    return Finding(Tag.OTHER_RESULTS, text, [first, second], first_element=elements[0])
