"""One kernel that does the work of many commands, in one work-group.

This is its description. programs/wrapping.py writes its source, around the user's unchanged one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from runner.script.indexed import Number
from runner.settings.schema import Kernel

SLOTS_AT_ONCE = 4  # that a work-item asks for before it looks at any, since each takes a while
ARGUMENT_PREFIX = "ll_arg_"  # no name in wrapper.jinja starts so, and none can hide an argument
SLOT_BYTES = 4  # of data, beside as many of a tag
# A box is counted in 32-bit words. Each direction starts a line, so that no poll disturbs a write.
ALIVE_WORD, SINK_WORD, LINE_WORDS = 0, 1, 32


@dataclass(frozen=True)
class Span:
    """Some bytes of the buffer that one of the wrapper's parameters points to."""

    parameter: str
    offset: int
    nbytes: int


@dataclass(frozen=True)
class Passed:
    """What a kernel gets for one argument: a parameter of the wrapper, or something of its type."""

    parameter: str
    offset: Number = 0  # the bytes by which a pointer moves on
    value: str | None = None  # an expression that takes the parameter's place
    address: str | None = None  # or where such a value lies


@dataclass(frozen=True)
class InnerCall:
    """A launch, as a function call."""

    kernel: Kernel
    arguments: tuple[Passed, ...]
    global_size: tuple[Number, ...]
    place: str  # for messages

    @property
    def parameters(self) -> list[str]:
        return [argument.parameter for argument in self.arguments]


@dataclass(frozen=True)
class InnerMove:
    """A fill or a copy, whose units the work-items share."""

    target: str  # these two are addresses of bytes
    source: str | bytes  # or else a pattern
    nbytes: Number
    unit: int  # the bytes that a work-item moves at a time
    period: int = 0  # for a pattern that lies at an address, its bytes


@dataclass(frozen=True)
class InnerLoop:
    """A loop, which each work-item goes through."""

    head: str  # `for (...)`
    body: tuple["Inner", ...]


Inner = InnerCall | InnerMove | InnerLoop


def statements_in(body: Sequence[Inner]) -> Iterator[InnerCall | InnerMove]:
    for inner in body:
        yield from statements_in(inner.body) if isinstance(inner, InnerLoop) else (inner,)


def slots_for(nbytes: int) -> int:
    return -(-nbytes // SLOT_BYTES)


@dataclass(frozen=True)
class Slots:
    """One direction of a mailbox. There is always a slot, so that a tag can travel."""

    first_word: int
    spans: tuple[Span, ...]

    @property
    def count(self) -> int:
        return max(self.starts[-1], 1)

    @property
    def starts(self) -> list[int]:
        """Each span's first slot, and then the end of the last."""
        starts = [0]
        for span in self.spans:
            starts.append(starts[-1] + slots_for(span.nbytes))
        return starts

    def word(self, slot: int) -> int:
        return self.first_word + 2 * slot

    @property
    def next_line(self) -> int:
        end = self.word(self.count)
        return end + -end % LINE_WORDS


@dataclass(frozen=True)
class Mailbox:
    """How a wrapper takes its inputs from the host's memory, and hands its outputs back."""

    request: Slots
    reply: Slots
    stays: bool  # for further requests

    @property
    def slot_count(self) -> int:
        """In the direction that has more."""
        return max(self.request.count, self.reply.count)


@dataclass(frozen=True)
class Wrapper(Kernel):
    """Its `source` has the ending of the kernels' language, and tells wrappers apart."""

    body: tuple[Inner, ...] = ()
    launches: int = 0  # those of the loop as it is written for which one run of the body stands
    mailbox: Mailbox | None = None
    # The parameters that point into a buffer which changes while the wrapper runs.
    changing: frozenset[str] = frozenset()

    @property
    def calls(self) -> list[InnerCall]:
        return [inner for inner in statements_in(self.body) if isinstance(inner, InnerCall)]
