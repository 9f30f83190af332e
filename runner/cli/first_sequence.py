"""A first sequence for a file's kernels: it uploads, launches each once, and downloads."""

from collections.abc import Mapping

from runner.cli.starter import Starter
from runner.settings.keys.flow import flow
from runner.settings.keys.trees import Tree


def first_sequence(starters: Mapping[str, Starter], names_files: bool) -> str:
    """`starters` are by the kernels' names. With `names_files`, they lie beside this file."""
    lines = ["# It launches each kernel once. Give it your program's order, repeats and transfers."]
    if len(sizes := {starter.items for starter in starters.values()}) == 1:
        lines.append(
            f"# items: {sizes.pop()}  # would size all its kernels, in the place of their own"
        )
    if names_files:
        lines.append("kernels:")
        lines += (f"  {flow(name)}: {flow({'like': f'{name}.yaml'})}" for name in starters)
    lines.append("steps:  # arguments of one name share a buffer, unless `bind` names another")
    return "\n".join([*lines, *(f"  - {flow(step)}" for step in _steps(starters)), ""])


def _steps(starters: Mapping[str, Starter]) -> list[Tree | str]:
    shapes: dict[str, object] = {}  # by buffer
    inputs, launches, outputs = [], [], list[str]()
    for name, starter in starters.items():
        bind, written = {}, []
        for parameter in starter.buffers:
            buffer, shape = parameter.name, starter.shape_of(parameter)
            while shapes.get(buffer, shape) != shape:
                buffer = bind[parameter.name] = f"{name}_{buffer}"
            if parameter.access != "read":
                written.append(buffer)
            elif buffer not in shapes:
                inputs.append(buffer)
            shapes[buffer] = shape
        launches.append({"launch": name, "bind": bind} if bind else {"launch": name})
        outputs = written or outputs
    ending: list[Tree | str] = [{"read": buffer} for buffer in outputs]
    return [*({"write": buffer} for buffer in inputs), *launches, *(ending or ["finish"])]
