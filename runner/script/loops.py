"""Takes loops apart: into one pass and the rest, or into all their passes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from runner.script.buffers import Call
from runner.script.indexed import Formula, Indices, indices_in
from runner.script.steps import (
    Batches,
    DriverStep,
    EventName,
    Jump,
    JumpIfWithin,
    Label,
    Launch,
    Loop,
    Replay,
    SetArgument,
    Step,
)
from runner.settings.kernels import SIZES

S = TypeVar("S", bound=Step)
Change = Callable[[Formula], Any]  # gives another Formula, or the value that takes its place


class Irregular(Exception):
    """A loop's passes differ in more than formulas can say, so a loop around it is unrolled."""


def repeated(body: Sequence[Step], count: int, index: str) -> list[Step]:
    return list(body) if count == 1 else [Loop(index, count, tuple(body))]


def leaves(steps: Iterable[Step]) -> Iterator[Step]:
    """Each step that is no loop, once."""
    for step in steps:
        yield from leaves(step.body) if isinstance(step, Loop) else (step,)


def each_replaced(steps: Iterable[Step], by: Callable[[Step], Iterable[Step]]) -> list[Step]:
    """With other steps for each of the leaves. A loop that is left with none goes too."""
    replaced: list[Step] = []
    for step in steps:
        if not isinstance(step, Loop):
            replaced += by(step)
        elif body := each_replaced(step.body, by):
            replaced.append(replace(step, body=tuple(body)))
    return replaced


def free_indices(step: Step) -> set[str]:
    """Those of the loops around it on which it depends."""
    indices = indices_in(step.formulas)
    if isinstance(step, Launch | SetArgument):
        indices |= indices_in(step.call.formulas)
    if isinstance(step, Loop | Replay):
        own_index = {step.index} if isinstance(step, Loop) else set()
        indices |= set().union(*map(free_indices, step.body)) - own_index
    return indices


def step_at(step: S, indices: Indices) -> S:
    """In one pass of some of the loops around it."""
    return _changed(step, _settling(indices))


def call_at(call: Call, indices: Indices) -> Call:
    return _changed_call(call, _settling(indices))


def _settling(indices: Indices) -> Change:
    return lambda f: f.at(indices) if f.indices <= indices.keys() else f.given(indices)


def _changed(step: S, change: Change) -> S:
    fields: dict[str, Any] = {}
    if step.formulas:
        fields, formulas = _values_and_formulas(step.formulas, change)
        fields["formulas"] = formulas
    if isinstance(step, Launch | SetArgument) and step.call.formulas:
        fields["call"] = _changed_call(step.call, change)
    if isinstance(step, Loop | Replay):
        fields["body"] = tuple(_changed(inner, change) for inner in step.body)
    return replace(step, **fields) if fields else step


def _values_and_formulas(
    formulas: Iterable[Formula], change: Change
) -> tuple[dict[str, Any], tuple[Formula, ...]]:
    changed = {formula.target: change(formula) for formula in formulas}
    values = {target: new for target, new in changed.items() if not isinstance(new, Formula)}
    return values, tuple(new for new in changed.values() if isinstance(new, Formula))


def _changed_call(call: Call, change: Change) -> Call:
    values, formulas = _values_and_formulas(call.formulas, change)
    if formulas == call.formulas:
        return call
    if (key := (*values.items(), formulas)) not in call.variants:
        call.variants[key] = replace(with_values(call, values), formulas=formulas)
    return call.variants[key]


def with_values(call: Call, values: dict[str, Any]) -> Call:
    """Each is named as a formula's target is."""
    kernel, windows = call.kernel, dict(call.windows)
    arguments = {argument.name: argument for argument in kernel.args}
    sizes: dict[str, Any] = {name: getattr(kernel, name) for name in SIZES}
    for target, value in values.items():
        field, _, part = target.partition(".")
        if field == "windows":
            windows[part] = value
        elif field == "args":
            name = part.partition(".")[0]
            arguments[name] = arguments[name].changed(part, value)
        else:
            sizes[field] = (*sizes[field][: int(part)], value, *sizes[field][int(part) + 1 :])
    if any(not target.startswith("windows.") for target in values):
        kernel = replace(kernel, args=tuple(arguments.values()), **sizes)
    return replace(call, kernel=kernel, windows=windows)


def one_pass(loop: Loop, number: int) -> list[Step]:
    return [step_at(step, {loop.index: number}) for step in loop.body]


def unrolled(loop: Loop) -> list[Step]:
    """The loops inside it stay loops. Raises Irregular if its count has a formula."""
    if loop.formulas:
        raise Irregular
    if not any(loop.index in free_indices(step) for step in loop.body):
        return list(loop.body) * len(loop.passes)
    return [step for number in loop.passes for step in one_pass(loop, number)]


def first_and_rest(loop: Loop) -> tuple[list[Step], Loop]:
    """Raises Irregular if it may have no pass."""
    if not loop.passes:
        raise Irregular
    return one_pass(loop, loop.start), replace(loop, start=loop.start + loop.stride)


def with_last_pass_apart(loop: Loop) -> list[Step]:
    """For a loop whose count has no formula."""
    if len(loop.passes) <= 2:
        return unrolled(loop)
    return [replace(loop, stop=loop.passes[-1]), *one_pass(loop, loop.passes[-1])]


def in_strides(loop: Loop, passes: int) -> list[Step]:
    """The same steps, with so many passes joined into one, and the rest after the loop."""
    strides = len(loop.passes) // passes
    if strides < 2:
        return unrolled(loop)

    def later(by: int) -> Iterator[Step]:
        return (_changed(step, lambda f: f.shifted(loop.index, by)) for step in loop.body)

    body = tuple(step for number in range(passes) for step in later(number * loop.stride))
    stop = loop.start + strides * passes * loop.stride
    joined = replace(loop, body=body, stop=stop, stride=passes * loop.stride)
    return [joined, *unrolled(replace(loop, start=stop))]


def in_batches(loop: Loop, passes: int) -> list[Batches]:
    """The same steps, as loops whose body is one loop of so many passes, or of the rest."""
    inner = f"{loop.index}_in_batch"
    body = tuple(_changed(step, lambda f: f.added_to(loop.index, inner)) for step in loop.body)

    def batches(part: range, size: int) -> Batches:
        stride = size * loop.stride
        batch = Loop(inner, stride, body, stride=loop.stride, position=loop.position)
        return Batches(loop.index, part.stop, (batch,), part.start, stride, position=loop.position)

    rest = len(loop.passes) % passes
    whole = len(loop.passes) - rest
    parts = (loop.passes[:whole], passes), (loop.passes[whole:], rest)
    return [batches(part, size) for part, size in parts if part]


def without_loops(steps: Iterable[Step], indices: Indices | None = None) -> Iterator[Step]:
    """Every pass of every loop, with its formulas worked out. Events keep their names."""
    indices = indices or {}
    for step in steps:
        if isinstance(step, Loop):
            yield from _every_pass(step, indices)
        elif isinstance(step, Replay):
            body = tuple(without_loops(step.body, indices))
            yield replace(step_at(replace(step, body=()), indices), body=body)
        else:
            yield step_at(step, indices) if indices else step


def _every_pass(loop: Loop, indices: Indices) -> Iterator[Step]:
    passes = passes_of(loop, indices)
    if any(loop.index in free_indices(step) for step in loop.body):
        for number in passes:
            yield from without_loops(loop.body, {**indices, loop.index: number})
    elif passes:
        yield from list(without_loops(loop.body, indices)) * len(passes)


def passes_of(loop: Loop, indices: Indices) -> range:
    stop = loop.formulas[0].at(indices) if loop.formulas else loop.stop
    return range(loop.start, stop, loop.stride)


class Flattener:
    """Takes the parts of a lane in their order, and gives each pass's events names of their own."""

    def __init__(self) -> None:
        self._kept: Counter[EventName] = Counter()  # how often, on the longest way to this step
        self._at_labels: defaultdict[Hashable, Counter[EventName]] = defaultdict(Counter)

    def flat(self, steps: Iterable[Step]) -> list[Step]:
        return [self._renamed(step) for step in without_loops(steps)]

    def _renamed(self, step: Step) -> Step:
        if isinstance(step, DriverStep) and (step.after or step.event is not None):
            after = tuple(map(self._latest, step.after))
            if step.event is not None:
                self._kept[step.event] += 1
            names = after, self._latest(step.event)
            is_renamed = names != (step.after, step.event)
            return replace(step, after=after, event=names[1]) if is_renamed else step
        # Steps that are laid out once for each way through a script must get the same names.
        if isinstance(step, Jump | JumpIfWithin):
            self._at_labels[step.to] |= self._kept
        if isinstance(step, Jump):
            self._kept = Counter()
        if isinstance(step, Label):
            self._kept |= self._at_labels.pop(step.name, Counter())
        return step

    def _latest(self, name: EventName) -> EventName:
        return name if self._kept[name] <= 1 else (name, self._kept[name])


@dataclass(frozen=True)
class Nest:
    """The loops around a step, with the outermost first."""

    loops: tuple[Loop, ...] = ()

    def inside(self, loop: Loop) -> "Nest":
        return Nest((*self.loops, replace(loop, body=())))

    def reaches_into(self, loop: Loop) -> bool:
        """Whether the loop has a pass in any pass of these."""
        return bool(self.inside(loop).needed_for({loop.index}).passes())

    def needed_for(self, indices: Iterable[str]) -> "Nest":
        """The loops that have these indices, and those that decide which values they take."""
        needed, kept = set(indices), []
        for loop in reversed(self.loops):
            if loop.index in needed or (loop.formulas and needed):
                needed |= indices_in(loop.formulas)
                kept.append(loop)
        return Nest(tuple(reversed(kept)))

    def passes(self) -> list[Indices]:
        passes: list[Indices] = [{}]
        for loop in self.loops:
            passes = [{**at, loop.index: number} for at in passes for number in passes_of(loop, at)]
        return passes
