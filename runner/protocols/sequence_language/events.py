"""Finds the command that each `wait`, `poll` and `after` means."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from runner.protocols.sequence_language.instructions import refuse
from runner.script.rewriting import Rewriter, awaited_events, with_only_awaited_events
from runner.script.steps import Barrier, Command, EventName, Flush, Label, Poll, Step, Wait


class _Source(NamedTuple):
    """A command that can be waited for. Its position is the name of its event."""

    position: str
    queue: int
    is_sure: bool = True  # or else a loop may have ended before it


@dataclass
class _Latest:
    """By each name that the user waits for, the latest command with it. None stands for any."""

    sources: dict[EventName, _Source] = field(default_factory=dict)


def with_events(steps: Sequence[Step]) -> list[Step]:
    """Takes steps that have the user's names for events."""
    return with_only_awaited_events(_Finder(awaited_events(steps)).take_all(steps))


class _Finder(Rewriter[_Latest]):
    """Also flushes a command's queue for each wait that would not, and so might never end."""

    def __init__(self, awaited: set[EventName]) -> None:
        super().__init__(_Latest())
        self.awaited = awaited

    def take(self, step: Step) -> None:
        sources, position = self.state.sources, step.position or ""
        if isinstance(step, Command | Barrier | Wait | Poll):
            earlier = [self._source(name, position) for name in step.after]
            self.steps += [Flush(queue=s.queue) for s in earlier if _needs_flush(s, step)]
            step = replace(step, after=tuple(source.position for source in earlier))
        if isinstance(step, Command | Barrier):
            for name in self.awaited & {None, step.event}:
                sources[name] = _Source(position, step.queue)
            step = replace(step, event=position)
        if isinstance(step, Label):
            for name, source in sources.items():
                if source.position.startswith(f"{step.name}."):
                    sources[name] = source._replace(is_sure=False)
        self.steps.append(step)

    def _source(self, name: EventName, position: str) -> _Source:
        if name not in self.state.sources:
            problem = f"no earlier step has `event: {name}`. Add it to a command."
            nothing = "there is nothing to wait for. Put a command before it."
            raise refuse(position, problem if name else nothing)
        if not (source := self.state.sources[name]).is_sure:
            problem = "waits for a command of a loop that `until` may end at any pass"
            raise refuse(position, f"{problem}. Wait inside the loop, or use `finish`.")
        return source


def _needs_flush(source: _Source, step: Command | Barrier | Wait | Poll) -> bool:
    return isinstance(step, Poll) or (not isinstance(step, Wait) and source.queue != step.queue)
