"""Which buffer each argument gets, where several launches share buffers by name."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from runner.errors import BadKey, suggest
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.schema import Kernel

Bind = Mapping[str, str]  # from an argument's name to a buffer's, where the two differ


def buffers_of(kernel: Kernel, bind: Bind) -> dict[str, str]:
    """Each buffer argument's buffer."""
    return {argument.name: bind.get(argument.name, argument.name) for argument in kernel.buffers}


class Use(NamedTuple):
    """One launch's binding."""

    place: str  # for messages
    kernel: Kernel
    bind: Bind
    windows: Collection[str] = ()  # the arguments that get only a part of their buffer


def is_alike(first: BufferArgument, second: BufferArgument) -> bool:
    """Whether one memory can serve as both."""
    has_like_elements = (first.dtype, first.length) == (second.dtype, second.length)
    return has_like_elements and first.passing() == second.passing()


def outline(buffer: BufferArgument) -> str:
    return f"{buffer.length} × {buffer.type} {buffer.kind}"


def check_bindings(
    uses: Sequence[Use], key: str, cells_kernel: Kernel, declared: Sequence[BufferArgument] = ()
) -> None:
    """Refuses a buffer that two uses describe differently."""
    known = {buffer.name: buffer for buffer in declared}
    for place, kernel, bind, windows in uses:
        buffers = buffers_of(kernel, bind)
        if strays := bind.keys() - buffers.keys():
            name = strays.pop()
            problem = f"{kernel.name} has no buffer {name}. {suggest(name, buffers)}"
            raise BadKey(key, f"{place}: {problem}")
        for argument in (argument for argument in kernel.buffers if argument.name not in windows):
            name = buffers[argument.name]
            if not is_alike(first := known.setdefault(name, argument), argument):
                problem = (
                    f"buffer {name} is {outline(first)} elsewhere and {outline(argument)} here"
                )
                sized_by = [cells_kernel] if first in declared else []
                remedy = _remedy([*sized_by, *_users(name, uses)], key, cells_kernel)
                raise BadKey(key, f"{place}: {problem}. {remedy}")


def _users(buffer: str, uses: Sequence[Use]) -> list[Kernel]:
    return [use.kernel for use in uses if buffer in buffers_of(use.kernel, use.bind).values()]


def _remedy(sharing: Sequence[Kernel], key: str, cells_kernel: Kernel) -> str:
    """`kernel.items` resizes one kernel of a loop, which is easily taken for all."""
    lead = cells_kernel if cells_kernel in sharing else sharing[0]
    if lead.items and {kernel.items for kernel in sharing} - {lead.items, None}:
        return (
            f"The kernels differ in `items`. To resize them all, write {key.partition('.')[0]}"
            f".items={lead.items}, or else bind it to a buffer of its own."
        )
    return "Describe it alike in both places, or bind it to a buffer of its own."
