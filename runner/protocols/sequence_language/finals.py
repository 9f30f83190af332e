"""What a loop says that its buffers end with."""

from collections.abc import Mapping
from dataclasses import replace

from runner.errors import BadKey, suggest
from runner.protocols.sequence_language.keys import SequenceKeys
from runner.script.buffers import Buffer
from runner.settings import formulas
from runner.settings.arguments.data_types import Part
from runner.settings.arguments.resolving import check_parts
from runner.settings.inputs.files import STORED_NAME
from runner.settings.schema import Config


def parts_by_name(buffers: Mapping[str, Buffer]) -> dict[str, tuple[Buffer, Part]]:
    """Each buffer under the name that the loop has for it, or each field of its structs."""
    named = (replace(b, argument=replace(b.argument, name=name)) for name, b in buffers.items())
    return {p.dotted(b.argument.name): (b, p) for b in named for p in b.argument.parts}


def finals_of(
    config: Config, sequence: SequenceKeys, buffers: Mapping[str, Buffer]
) -> dict[str, Buffer]:
    declared = {
        argument.name: buffers[argument.name]
        for argument in sequence.declared
        if any(map(argument.expect_of, argument.parts))
    }
    return with_stated(declared, "sequence.expect", sequence.expect, config, buffers)


def with_stated(
    declared: Mapping[str, Buffer],
    where: str,
    expects: Mapping[str, str],
    config: Config,
    buffers: Mapping[str, Buffer],
) -> dict[str, Buffer]:
    """Adds those for which `expects` has a formula or a stored file."""
    finals, numbers = dict(declared), config.kernel.numbers
    parts, of_declared = parts_by_name(buffers), parts_by_name(declared)
    taken = {name for name, (b, part) in of_declared.items() if b.argument.expect_of(part)}
    known = {name: replace(buffer.argument, name=name).names() for name, buffer in buffers.items()}
    for name, formula in expects.items():
        key = f"{where}.{name}"
        if name not in parts and name not in buffers:
            raise BadKey(key, f"there is no such buffer. {suggest(name, buffers)}")
        if name not in parts or name in taken:
            remedy = "Give a struct's fields their `expect` under `buffers`, and nothing here"
            raise BadKey(key, f"takes one formula for a buffer that has no other. {remedy}.")
        if not STORED_NAME.fullmatch(formula):
            formulas.check_formula(formula, numbers, key, ["i", *buffers])
            check_parts(formula, known, key)
        buffer, _ = parts[name]
        # What a kernel expects of one launch is not what the loop ends with.
        blank = replace(buffer, argument=buffer.argument.expecting(dict.fromkeys(parts)))
        final = finals.get(buffer.argument.name, blank)
        argument = final.argument.expecting({name: formula})
        finals[argument.name] = replace(final, argument=argument, numbers=numbers)
    return finals
