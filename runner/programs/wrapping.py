"""The text that a compiler gets for any kernel, and the source of a wrapper of one work-group."""

import math
from collections.abc import Callable, Iterator, Sequence

from runner.errors import Unsupported
from runner.programs import c_text
from runner.programs.inclusion import Inclusion
from runner.programs.sources import with_macros
from runner.programs.thin_wrapping import thin_source
from runner.script.helpers import Role
from runner.script.thin import ThinWrapper
from runner.script.wrapper import (
    ALIVE_WORD,
    SINK_WORD,
    SLOT_BYTES,
    SLOTS_AT_ONCE,
    Inner,
    InnerCall,
    InnerLoop,
    InnerMove,
    Wrapper,
    statements_in,
)
from runner.settings.inputs.files import StoredFiles
from runner.settings.schema import Kernel

MOST_MAILBOX_BYTES = 2**16  # one work-group moves more far slower than the driver does


def text_to_build(kernel: Kernel, inputs: StoredFiles, helper: Callable[[Role], bytes]) -> bytes:
    """What a compiler gets, for a wrapper, a kernel of the user's or a helper."""
    if isinstance(kernel, Wrapper):
        text = wrapper_source(kernel, inputs)
    else:
        source = kernel.source
        text = bytes(inputs[source]) if source in inputs else helper(Role(source))
    return with_macros(kernel, text)


def wrapper_source(wrapper: Wrapper, inputs: StoredFiles) -> bytes:
    """Raises Unsupported where a kernel would do something else in there than by itself."""
    if isinstance(wrapper, ThinWrapper):
        return thin_source(wrapper, inputs).encode()
    if wrapper.mailbox and (size := wrapper.mailbox.slot_count * SLOT_BYTES) > MOST_MAILBOX_BYTES:
        raise Unsupported(
            f"{wrapper.name} would move {size:,} bytes one way, and at most "
            f"{MOST_MAILBOX_BYTES:,} would fit its mailbox"
        )
    return _OneGroup(wrapper, inputs).text().encode()


class _OneGroup(Inclusion):
    """Fills wrapper.jinja."""

    def text(self) -> str:
        wrapper = self.wrapper
        strides = (math.prod(self.group[:axis]) for axis in range(len(self.group)))
        terms = (
            f"{stride} * {self._local_id(axis)}".removeprefix("1 * ")
            for axis, stride in enumerate(strides)
        )
        items, mailbox = math.prod(self.group), wrapper.mailbox
        return self.rendered(
            "wrapper.jinja",
            prelude=self.dialect.prelude,
            item=" + ".join(terms),
            items=items,
            body=self._statements(wrapper.body),
            moves_bytes=any(isinstance(s, InnerMove) for s in statements_in(wrapper.body)),
            mailbox=mailbox,
            at_once=mailbox and min(-(-mailbox.request.count // items), SLOTS_AT_ONCE),
            alive=ALIVE_WORD,
            sink=SINK_WORD,
        )

    def _local_id(self, axis: int) -> str:
        return self.say(self.dialect.local_id, axis=axis, letter="xyz"[axis])

    def _statements(self, body: Sequence[Inner]) -> Iterator[str]:
        for inner in body:
            if isinstance(inner, InnerLoop):
                yield from c_text.block(inner.head, list(self._statements(inner.body))).split("\n")
            else:
                yield self._call(inner) if isinstance(inner, InnerCall) else self.move(inner)
                yield "LL_BARRIER;"

    def _call(self, inner: InnerCall) -> str:
        call = self.call(inner)
        sizes = enumerate(zip((*inner.global_size, 1, 1), self.group, strict=False))
        limits = [
            f"{self._local_id(axis)} < {size}" for axis, (size, side) in sizes if size != side
        ]
        return f"if ({' && '.join(limits)}) {call}" if limits else call
