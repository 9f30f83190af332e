"""Whether a kernel does the same inside a wrapper as by itself. The checks raise Unsupported."""

from pathlib import PurePath

from runner.errors import Unsupported
from runner.kernel_source.source import Source
from runner.kernel_source.words import names_in
from runner.programs.dialects import CACHED_READ, DIALECTS
from runner.programs.geometry import telling_word
from runner.programs.sources import source_of
from runner.script.wrapper import InnerCall, Wrapper
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.inputs.files import StoredFiles
from runner.settings.schema import Kernel


def refusal(wrapper: Wrapper, call: InnerCall, problem: str) -> Unsupported:
    return _refusal(wrapper.name, call.place, problem)


def _refusal(setting: str, place: str, problem: str) -> Unsupported:
    return Unsupported(f"{setting} cannot take in {place}: {problem}")


def check_sizes(
    setting: str, place: str, kernel: Kernel, group: tuple[int, ...], inputs: StoredFiles
) -> None:
    """For a wrapper whose one work-group has the size `group`."""
    size, own_group = kernel.global_size, kernel.local_size or kernel.global_size
    if own_group == size == group:
        return
    source, dialect = source_of(kernel, inputs), DIALECTS[PurePath(kernel.source).suffix]
    sees_groups = telling_word(source, kernel.entry, dialect.sees_groups)
    sees_size = telling_word(source, kernel.entry, dialect.sees_size)
    if len(size) != len(group) and not dialect.mixes_dimensions:
        problem = f"it has fewer dimensions than the {len(group)} of others"
    elif source.doubts.has_unknown_words:
        problem = (
            "only the device's compiler can tell what its macros make, which may depend on the "
            f"work-groups. A global and a local size of {list(group)} would fit"
        )
    elif own_group != size and sees_groups:
        problem = (
            f"it has several work-groups, which its {sees_groups} can tell from one. A "
            f"global size of {list(own_group)} would fit"
        )
    elif size != group and (word := sees_groups or sees_size):
        problem = (
            f"it has {list(size)} work-items where others have {list(group)}, which its "
            f"{word} can tell. A global size of {list(group)} would fit"
        )
    else:
        return
    raise _refusal(setting, place, problem)


def check_cached_reads(wrapper: Wrapper, call: InnerCall, source: Source) -> None:
    passed = zip(call.parameters, call.kernel.args, strict=True)
    changing = [
        argument.name
        for name, argument in passed
        if name in wrapper.changing
        and isinstance(argument, BufferArgument)
        and argument.access != "write"
    ]
    if changing and (word := telling_word(source, call.kernel.entry, CACHED_READ)):
        problem = f"its {word} reads through a cache that would miss a change to {changing[0]}"
        raise refusal(wrapper, call, f"{problem}. Read it in the plain way")


def check_counters(
    wrapper: Wrapper, one_of_each_source: list[InnerCall], inputs: StoredFiles
) -> None:
    counting = [
        call
        for call in one_of_each_source
        if "__COUNTER__" in names_in(source_of(call.kernel, inputs).text)
    ]
    if len(counting) > 1:
        problem = f"its __COUNTER__ would go on from that of {counting[0].place}"
        raise refusal(wrapper, counting[1], f"{problem}. Write its numbers out")
