"""What a buffer is to become on an OpenCL device, as far as that needs no driver."""

from collections.abc import Collection

from runner.script.buffers import Buffer, Polling
from runner.settings.arguments.base import AsImage

CHANNEL_ORDERS = {1: "R", 2: "RG", 4: "RGBA"}
CHANNEL_TYPES = {"half": "HALF_FLOAT", "float": "FLOAT"}
CHANNEL_TYPES |= {"char": "SIGNED_INT8", "short": "SIGNED_INT16", "int": "SIGNED_INT32"}
CHANNEL_TYPES |= {"uchar": "UNSIGNED_INT8", "ushort": "UNSIGNED_INT16", "uint": "UNSIGNED_INT32"}
NORMALIZED_TYPES = {"char": "SNORM_INT8", "short": "SNORM_INT16"}
NORMALIZED_TYPES |= {"uchar": "UNORM_INT8", "ushort": "UNORM_INT16"}


def kind_of(buffer: Buffer, features: Collection[str], has_nvidias_buffers: bool) -> str:
    """A value of `memory`. Only NVIDIA's buffers in host memory remain `coherent`."""
    if buffer.memory != "coherent" or has_nvidias_buffers:
        return buffer.memory
    if "usm_host" in features and not buffer.needs_map_or_flags:
        return "usm_host"
    return "shared" if "fine_grained" in features else "host"


def is_fine_grained(buffer: Buffer) -> bool:
    return buffer.direct or buffer.memory == "coherent"


def has_svm_atomics(buffer: Buffer, features: Collection[str]) -> bool:
    """Without that flag, ROCm takes SVM from a pool that is coherent only between commands."""
    is_watched = buffer.memory == "coherent" or buffer.polling != Polling.NONE
    return is_watched and "svm_atomics" in features


def image_format(image: AsImage) -> tuple[str, str]:
    """The channels' order and type, as the standard names them after CL_."""
    types = NORMALIZED_TYPES if image.is_normalized else CHANNEL_TYPES
    return CHANNEL_ORDERS[image.channels], types[image.scalar]
