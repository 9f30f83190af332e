"""The way in which a kernel reads an image."""

from collections.abc import Mapping
from dataclasses import dataclass

from runner.errors import BadKey
from runner.settings.arguments.base import Argument, AsSampler, Parameter
from runner.settings.keys.fields import key

WRAPPING = ("repeat", "mirrored_repeat")


@dataclass(frozen=True)
class SamplerArgument(Argument):
    """The way in which a kernel reads an image."""

    kind: str = key("sampler", "")
    filter: str = key("nearest", "A sampler's, between pixels", choices=("nearest", "linear"))
    address: str = key(
        "clamp_to_edge",
        "A sampler's, past the edge",
        choices=("none", "clamp_to_edge", "clamp", *WRAPPING),
    )
    normalized: bool = key(False, "")

    @property
    def needs(self) -> Mapping[str, str]:
        return {"images": "images"}

    def check(self, where: str) -> None:
        if self.address in WRAPPING and not self.normalized:
            problem = f"{self.address} needs coordinates from 0 to 1. Add `normalized: true`."
            raise BadKey(f"{where}.address", problem)

    def passing(self) -> AsSampler:
        return AsSampler(self.filter, self.address, self.normalized)

    def misfit(self, parameter: Parameter) -> str | None:
        return None if parameter.kind == self.kind else parameter.description


KIND = SamplerArgument
