"""An image of one to three dimensions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from runner.errors import BadKey
from runner.settings.arguments.base import AsImage, Parameter, Scope, with_numbers
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.keys.fields import fields_of, key
from runner.settings.keys.reading import read_value
from runner.settings.keys.trees import Tree

CHANNELS = (1, 2, 4)
MAX_SIDE = 2**16


@dataclass(frozen=True)
class ImageArgument(BufferArgument):
    """A buffer of pixels, row after row, that kernels reach only through the image functions."""

    kind: str = key("image", "")
    shape: tuple[int, ...] = key(
        (), "An image's 1 to 3 sides, width first", low=1, high=MAX_SIDE, formula=True
    )
    normalized: bool = key(False, "Pixels of an image, or coordinates of a sampler, from 0 to 1")

    @classmethod
    def resolve(cls, given: Tree, where: str, scope: Scope) -> Tree:
        if "length" in given:
            raise BadKey(f"{where}.length", "follows from an image's shape. Remove it.")
        sides = with_numbers(cls, given, where, scope).get("shape", [])
        shape = read_value(fields_of(cls)["shape"], sides, f"{where}.shape")
        if not 1 <= len(shape) <= 3:
            raise BadKey(f"{where}.shape", "takes 1 to 3 sides. Write it as in [640, 480].")
        sizes = {"shape": list(shape), "length": math.prod(shape)}
        return super().resolve({"access": "read"} | given | sizes, where, scope)

    @property
    def needs(self) -> Mapping[str, str]:
        return {"images": "images"}

    @property
    def description(self) -> str:
        return f"{len(self.shape)}-dimensional image to {self.access}"

    def check(self, where: str) -> None:
        super().check(where)
        part = self.parts[0]
        if self.fields or part.lanes not in CHANNELS or part.scalar in ("long", "ulong", "double"):
            problem = (
                "is no type for pixels. Use 1, 2 or 4 channels of up to 32 bits, as in uchar4."
            )
            raise BadKey(f"{where}.type", problem)
        if self.normalized and (part.dtype.kind == "f" or part.dtype.itemsize > 2):
            raise BadKey(f"{where}.normalized", "is for chars and shorts. Remove it.")

    def passing(self) -> AsImage:
        return AsImage(self.shape, self.parts[0].scalar, self.parts[0].lanes, self.normalized)

    def misfit(self, parameter: Parameter) -> str | None:
        if parameter.type != f"image{len(self.shape)}d_t":
            return parameter.description
        # An image that a kernel writes in part keeps the rest, and is described as read_write.
        if parameter.access not in (None, self.access) and self.access != "read_write":
            return f"an image to {parameter.access}"
        return None


KIND = ImageArgument
