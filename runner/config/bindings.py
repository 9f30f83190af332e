"""Which buffer each argument gets, where several launches share buffers by name."""

from collections.abc import Iterable, Mapping

from runner.arguments.buffer import BufferArgument
from runner.config.schema import Kernel
from runner.errors import BadKey, suggest

Bind = Mapping[str, str]  # from an argument's name to a buffer's, where the two differ


def buffers_of(kernel: Kernel, bind: Bind) -> dict[str, str]:
    """Each buffer argument's buffer."""
    return {argument.name: bind.get(argument.name, argument.name) for argument in kernel.buffers}


def check_bindings(
    uses: Iterable[tuple[str, Kernel, Bind]], key: str, declared: Iterable[BufferArgument] = ()
) -> None:
    """Refuses a buffer that two uses describe differently. Each use starts with its place."""
    shapes = {buffer.name: (buffer.type, buffer.length) for buffer in declared}
    for place, kernel, bind in uses:
        buffers = buffers_of(kernel, bind)
        for name in bind.keys() - buffers.keys():
            problem = f"{kernel.name} has no buffer {name}. {suggest(name, buffers)}"
            raise BadKey(key, f"{place}: {problem}")
        for argument in kernel.buffers:
            shape, buffer = (argument.type, argument.length), buffers[argument.name]
            if shapes.setdefault(buffer, shape) != shape:
                problem = f"buffer {buffer} is {shapes[buffer]} elsewhere and {shape} here"
                raise BadKey(key, f"{place}: {problem}. Bind it to a buffer of its own.")
