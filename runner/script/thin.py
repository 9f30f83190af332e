"""A kernel that does one command's work in that command's own geometry, after a step of its own.

With that step the device controls a loop. This is its description, and programs/thin_wrapping.py
writes its source.
"""

from dataclasses import dataclass
from enum import StrEnum

from runner.script.wrapper import Wrapper

# Two buffers of 32-bit words, of which the host reads only the second. Each starts with these.
STATE, REPORT = "loop state", "loop report"
ENDED = 0  # 0 while the loop goes on, and then the number of the way in which it has ended
LAUNCHES = 1  # the guarded launches that have run, over all samples
VOTES = 2  # see `Voting`. In the report, a replay that repeats counts its rounds here
FIRST_SCALAR = 4  # the scalars follow, as doubles
MOST_VOTERS = 2**16 - 1  # each half of the word VOTES counts work-groups
FOLDING_ITEMS = 256  # that share a long fold


class Voting(StrEnum):
    """How the work-groups of one launch, each of which works the statements out, come to agree.

    None waits for another, so they need not run at the same time.
    """

    NONE = "none"  # they store nothing that they load, so the first group does it
    ARRIVALS = "arrivals"  # each counts itself once it has loaded, and the last one stores
    # The same, where the kernel changes what the test reads. A late group may then see an end
    # that is not due yet, but only after another has voted to go on. So one such vote decides.
    VERDICTS = "verdicts"


@dataclass(frozen=True)
class Supplied:
    """An argument, or a field of one, that gets a scalar's value."""

    target: str  # as C, on the left of an assignment
    scalar: int  # its place among those of the state


@dataclass(frozen=True)
class Control:
    """What a thin wrapper does first. In its C, the scalar at place 3 is called `ll_scalar_3`."""

    state: str  # the parameter that points to STATE
    is_guarded: bool  # whether it does nothing once the loop has ended
    statements: tuple[str, ...] = ()
    loaded: tuple[int, ...] = ()  # the scalars that those use or change
    stored: tuple[int, ...] = ()
    supplied: tuple[Supplied, ...] = ()
    voting: Voting = Voting.NONE
    report: str | None = None  # the parameter that points to REPORT, if the host looks next
    reported: int = 0  # how many of the scalars go there too


@dataclass(frozen=True)
class ThinWrapper(Wrapper):
    """Its body is one call, one move or nothing. A guarded one counts its own launches."""

    control: Control | None = None
    # Whether it may be launched while the last kernel runs, and waits for that itself.
    starts_early: bool = False
    has_fixed_group: bool = True  # whether its work-group is the same in every pass
