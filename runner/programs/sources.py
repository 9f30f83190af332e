"""The text that a compiler gets for a kernel, and what that text tells of it."""

import itertools
import re
from pathlib import PurePath

from runner.kernel_source.device_code import CUDA, device_code
from runner.kernel_source.source import Source, read
from runner.programs.dialects import DIALECTS
from runner.programs.geometry import telling_word
from runner.programs.options import program_key
from runner.script.script import Script
from runner.script.wrapper import Wrapper
from runner.settings.inputs.files import StoredFiles
from runner.settings.kernels import COMPILED
from runner.settings.schema import Kernel

# OpenCL C's, CUDA's, C++'s, the compilers' own, and PTX's in a string.
ATOMIC = re.compile(
    r"""atom(ic)?_(add|sub|xchg|inc|dec|cmpxchg|min|max|and|or|xor)
      | atomic_(fetch|exchange|compare_exchange|flag|load|store)\w*
      | atomic(Add|Sub|Exch|Min|Max|Inc|Dec|CAS|And|Or|Xor)(_block|_system)?
      | atomic(_ref|_accessor)? | __(nv_|opencl_|c11_)?atomic_\w+ | __sync_\w*_and_\w+
      | ".*\b(atom|red)\..*" """,
    re.X,
)


def is_compiled(kernel: Kernel) -> bool:
    return PurePath(kernel.source).suffix in COMPILED


def with_macros(kernel: Kernel, text: bytes) -> bytes:
    """And without the host's code. A wrapper's sources have lost theirs before."""
    if is_compiled(kernel):
        return text
    source = kernel.build.applied_to(text.decode())
    may_have_host_code = kernel.source.endswith(CUDA) and not isinstance(kernel, Wrapper)
    return (device_code(source) if may_have_host_code else source).encode()


def source_of(kernel: Kernel, inputs: StoredFiles) -> Source:
    """For a kernel of the user's that is not compiled."""
    text = with_macros(kernel, bytes(inputs[kernel.source])).decode()
    return read(text, PurePath(kernel.source).suffix)


def users_kernels(script: Script, inputs: StoredFiles) -> list[Kernel]:
    """One for each entry of each build. A loop may have thousands that differ in an argument."""
    kernels = (call.kernel for call in script.calls() if call.kernel.source in inputs)
    return list({(program_key(kernel), kernel.entry): kernel for kernel in kernels}.values())


def may_vary(kernel: Kernel, inputs: StoredFiles) -> bool:
    """With atomics, results that no formula gives may differ from run to run, and be right."""
    if is_compiled(kernel):
        return True
    source = source_of(kernel, inputs)
    is_in_doubt = source.doubts.has_unknown_words or any(map(ATOMIC.fullmatch, source.doubts.words))
    return is_in_doubt or calls_atomics(source, kernel.entry)


def calls_atomics(source: Source, entry: str) -> bool:
    words = source.used_by(entry)
    # A variable may have such a name too.
    called = {word for word, after in itertools.pairwise(words) if after in {*"(<"}}
    texts = {word for word in words if word.startswith('"')}
    return any(map(ATOMIC.fullmatch, called | texts))


def sees_its_groups(kernel: Kernel, inputs: StoredFiles) -> str | None:
    """The word with which it can tell the size of its work-groups, if there is one."""
    if kernel.source not in inputs or is_compiled(kernel):
        return None
    telling = DIALECTS[PurePath(kernel.source).suffix].sees_groups
    return telling_word(source_of(kernel, inputs), kernel.entry, telling)


def leaves_groups_open(kernel: Kernel, inputs: StoredFiles) -> bool:
    """Whether it can tell its work-groups, and leaves their size to the driver."""
    return not kernel.local_size and bool(sees_its_groups(kernel, inputs))


def declares_locals(kernel: Kernel, inputs: StoredFiles) -> bool:
    """In its body, and not as parameters."""
    definitions = source_of(kernel, inputs).definitions(kernel.entry)
    bodies = (one.words[one.words.index("{") :] for one in definitions)
    return any(not {"local", "__local"}.isdisjoint(body) for body in bodies)


def may_keep_state(kernel: Kernel, inputs: StoredFiles) -> bool:
    """Whether its program may have variables of its own, which outlive a launch."""
    if isinstance(kernel, Wrapper):
        return any(may_keep_state(call.kernel, inputs) for call in kernel.calls)
    if kernel.source not in inputs:  # a helper
        return False
    return is_compiled(kernel) or source_of(kernel, inputs).keeps_state
