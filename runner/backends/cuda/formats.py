"""CUDA's names for the formats of images, and for the ways to sample them."""

from runner.settings.arguments.base import AsImage, AsSampler

# In the order of their numbers in kernel_source/opencl_c.h.
ADDRESS_MODES = {"none": "CLAMP", "clamp_to_edge": "CLAMP", "clamp": "BORDER"}
ADDRESS_MODES |= {"repeat": "WRAP", "mirrored_repeat": "MIRROR"}
FILTERS = {"nearest": "POINT", "linear": "LINEAR"}
SAMPLERS = 32
FORMATS = {"half": "HALF", "float": "FLOAT"}
FORMATS |= {"char": "SIGNED_INT8", "short": "SIGNED_INT16", "int": "SIGNED_INT32"}
FORMATS |= {"uchar": "UNSIGNED_INT8", "ushort": "UNSIGNED_INT16", "uint": "UNSIGNED_INT32"}
NORMALIZED_FORMATS = {"char": "SNORM_INT8", "short": "SNORM_INT16"}
NORMALIZED_FORMATS |= {"uchar": "UNORM_INT8", "ushort": "UNORM_INT16"}


def sampler_number(sampler: AsSampler) -> int:
    address = list(ADDRESS_MODES).index(sampler.address)
    return sampler.is_normalized + 2 * address + 16 * list(FILTERS).index(sampler.filter)


def array_format(image: AsImage) -> str:
    if image.is_normalized:
        return f"CU_AD_FORMAT_{NORMALIZED_FORMATS[image.scalar]}X{image.channels}"
    return f"CU_AD_FORMAT_{FORMATS[image.scalar]}"


def gives_integers(image: AsImage) -> bool:
    return "INT" in FORMATS[image.scalar] and not image.is_normalized
