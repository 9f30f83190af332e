"""The steps with which the host sends a request itself, and checks or awaits its reply.

The token is the number that a round trip carries. The host adds TOKEN_STEP and sends it, the kernel
adds 1, and the host checks the reply. So each request is new, and a stale reply cannot pass.

A request to the user's own kernels has no token. Its inputs come in a few versions, which take
turns, and each reply is compared with the one that is due for its version (requests.py).
"""

from dataclasses import dataclass

from runner.script.steps import Place, Read, Step, Write

TOKEN_STEP = 1_000_003  # odd, and the kernel adds 1, so requests are always odd
WORD_MASK = 2**32 - 1


@dataclass(frozen=True)
class Word:
    """32 bits that the host loads or stores."""

    buffer: str
    index: int = 0
    place: Place = Place.VIEW


class NextRequest(Step):
    """Begins a request, which has the next version of the inputs and a tag of its own."""


@dataclass(frozen=True)
class Produce(Step):
    """Puts this request's version of a buffer into its outgoing copy."""

    buffer: str


@dataclass(frozen=True)
class CheckReply(Step):
    """Compares a buffer's incoming copy with what is due for this request."""

    buffer: str


@dataclass(frozen=True)
class WordStep(Step):
    """The host loads or stores one word."""

    word: Word


class Send(WordStep):
    """Advances the token and stores it."""


class Receive(WordStep):
    """Loads the reply, which must be the token plus one."""


@dataclass(frozen=True)
class Await(WordStep):
    """Spins until the word is the token plus one."""

    limit_ns: int = 0  # 0 waits for as long as it takes
    alive_index: int | None = None  # should this word of the buffer become 0, the sample restarts


@dataclass(frozen=True)
class Store(WordStep):
    """Stores a constant."""

    value: int


@dataclass(frozen=True)
class WhileEqual(WordStep):
    """Spins while the word has a value."""

    value: int
    limit_ns: int


@dataclass(frozen=True)
class SkipIfEqual(WordStep):
    """Passes over the next steps if the word has a value, and they ran within `limit_ns`.

    They end a resident kernel, should it still run, and start it again.
    """

    value: int
    skip: int
    limit_ns: int


@dataclass(frozen=True)
class Post(WordStep):
    """Stores 64-bit slots from the word on, each with 4 bytes of a write and the request's tag.

    A slot is read whole or not at all, so the kernel needs no flag and no fence to trust it.
    """

    write: Write | None = None  # None sends one slot with no data


@dataclass(frozen=True)
class Gather(WordStep):
    """Spins on such slots until each has the request's tag, and keeps their bytes for a read."""

    read: Read | None = None
    alive_index: int | None = None  # as in Await


@dataclass(frozen=True)
class PostTag(WordStep):
    """Stores `count` slots that have no data, and a constant for a tag."""

    count: int
    value: int
