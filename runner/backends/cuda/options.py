"""From an OpenCL compiler's options to NVRTC's, so that both do the same arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from runner.errors import Unsupported

# NVIDIA's OpenCL compiler divides and takes roots as loosely as OpenCL allows; NVRTC would not.
USUAL = {"--ftz": "false", "--prec-div": "false", "--prec-sqrt": "false", "--fmad": "true"}
FAST = {"--use_fast_math": "", "--ftz": "true"}
EQUIVALENTS = {
    "-cl-fast-relaxed-math": FAST,
    "-cl-unsafe-math-optimizations": FAST,
    "-cl-denorms-are-zero": {"--ftz": "true"},
    "-cl-fp32-correctly-rounded-divide-sqrt": {"--prec-div": "true", "--prec-sqrt": "true"},
}
# These allow what is done anyway, or what NVRTC has no use for.
WITHOUT_EFFECT = (
    *("-cl-mad-enable", "-cl-no-signed-zeros", "-cl-finite-math-only", "-cl-strict-aliasing"),
    *("-cl-uniform-work-group-size", "-cl-kernel-arg-info", "-cl-nv-verbose", "-w", "-Werror"),
)


@dataclass
class Options:
    """What an OpenCL build's options ask of each stage."""

    defines: dict[str, str] = field(default_factory=dict)  # those that the compiler would add
    maths: dict[str, str] = field(default_factory=USUAL.copy)  # NVRTC's, with their values
    has_single_constants: bool = False

    @property
    def flags(self) -> list[str]:
        return [f"{name}={value}" if value else name for name, value in self.maths.items()]


def read_options(words: Sequence[str]) -> Options:
    options = Options()
    for word in words:
        name, _, value = word.partition("=")
        if name in EQUIVALENTS:
            options.maths |= EQUIVALENTS[name]
        elif name == "-cl-nv-maxrregcount":
            options.maths["--maxrregcount"] = value
        elif name == "-cl-single-precision-constant":
            options.has_single_constants = True
        elif name == "-cl-std":
            options.defines["__OPENCL_C_VERSION__"] = (
                f"{value.removeprefix('CL').replace('.', '')}0"
            )
        elif name not in WITHOUT_EFFECT:
            raise Unsupported(f"the build option {word} has no counterpart in CUDA")
    if "-cl-fast-relaxed-math" in words:
        options.defines["__FAST_RELAXED_MATH__"] = "1"
    return options
