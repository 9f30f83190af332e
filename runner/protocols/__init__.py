"""What is timed. A file here that sets `PROTOCOL` adds one, under the file's name."""

from runner.importing import plug_ins
from runner.protocols.base import Protocol

PROTOCOLS: dict[str, Protocol] = plug_ins(__name__, "PROTOCOL")


def named(name: str) -> Protocol:
    """Stored results may be of a protocol that is not installed. They get the plain tables."""
    return PROTOCOLS.get(name) or Protocol(name)
