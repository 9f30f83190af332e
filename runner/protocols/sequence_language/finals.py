"""What a sequence says that its buffers end with."""

from collections.abc import Mapping
from dataclasses import replace

from runner.errors import BadKey, suggest
from runner.protocols.sequence_language.keys import SequenceKeys
from runner.script.buffers import Buffer
from runner.settings import formulas
from runner.settings.arguments.resolving import check_parts
from runner.settings.inputs.data_files import SUFFIXES
from runner.settings.schema import Config


def finals_of(
    config: Config, sequence: SequenceKeys, buffers: Mapping[str, Buffer]
) -> dict[str, Buffer]:
    finals = {
        argument.name: buffers[argument.name]
        for argument in sequence.declared
        if any(map(argument.expect_of, argument.parts))
    }
    known = {name: replace(buffer.argument, name=name).names() for name, buffer in buffers.items()}
    for name, formula in sequence.expect.items():
        key, numbers = f"sequence.expect.{name}", config.kernel.numbers
        if name not in buffers:
            raise BadKey(key, f"there is no such buffer. {suggest(name, buffers)}")
        if name in finals or buffers[name].argument.fields or formula.lower().endswith(SUFFIXES):
            remedy = "Give a struct's fields or a data file under `buffers`, and nothing here"
            raise BadKey(key, f"takes one formula for a buffer that has no other. {remedy}.")
        formulas.check_formula(formula, numbers, key, ["i", *buffers])
        check_parts(formula, known, key)
        argument = replace(buffers[name].argument, name=name, expect=formula)
        finals[name] = replace(buffers[name], argument=argument, numbers=numbers)
    return finals
