"""One thing that the analysis says: a sentence, and the same as data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from runner.analysis.rows import Row
from runner.analysis.statistics import Ratio

Figure = float | Ratio


class Tag(Enum):
    """What kind of thing a finding says."""

    # Which cell to use.
    FASTEST = auto()
    TIED = auto()
    UNSURE = auto()  # the rounds are too few or too noisy to tell cells apart
    CHANGE_WAY = auto()  # another way to drive the work beats the one as written
    KEEP_WAY = auto()
    FASTEST_PLACE = auto()
    BEATS_HOST = auto()
    LOSES_TO_HOST = auto()
    MAP_OR_COPY = auto()
    NOT_RANKED = auto()
    SAVING = auto()  # what one of its changes adds to the way that was just named
    UNTRIED = auto()  # for lack of time
    WAY_FAILED = auto()
    RATIO = auto()  # of two cells that the user has picked

    # What a setting costs.
    EFFECT = auto()
    NO_EFFECT = auto()
    UNCLEAR_EFFECT = auto()
    WIDEST_GAP = auto()
    APIS = auto()
    BATCHING = auto()
    TOO_SMALL = auto()
    CLIFF = auto()

    # Where the time goes.
    TIME_TAKEN = auto()
    FLOOR = auto()  # what the kernels and the transfers need at best
    LITTLE_TO_GAIN = auto()
    GAP_TO_FLOOR = auto()
    TIMELINE = auto()
    ROUND_TRIP = auto()
    START_UP = auto()
    ALLOCATION = auto()
    LONGEST_COMMAND = auto()
    DEVICE_IDLE = auto()
    COPY_OVERLAP = auto()  # with kernels
    COPIES_AT_ONCE = auto()
    COPIES_IN_TURN = auto()
    COPIES_UNCLEAR = auto()
    ENQUEUE_TREND = auto()
    OVERLAPPED = auto()
    NO_OVERLAP = auto()
    OVERLAP_UNKNOWN = auto()
    OVERLAPPING_PAIRS = auto()

    # Reasons to distrust a figure.
    FILES_AMISS = auto()
    USED_UP = auto()
    OTHER_RESULTS = auto()
    UNENDED = auto()
    FOREKNOWLEDGE = auto()
    BUSY_CORES = auto()
    LIKE_REPLIES = auto()
    FEW_ROUNDS = auto()
    NOISE = auto()
    CLOCK_DRIFT = auto()
    TWO_MODES = auto()
    INVALID_STAMPS = auto()
    NEAR_FLOOR = auto()
    INCIDENT = auto()

    # What a comparison of two runs comes to.
    TALLY = auto()
    INCONCLUSIVE = auto()
    NEWLY_FAILS = auto()
    CHECK_LOST = auto()
    NOTHING_COMPARED = auto()
    MAYBE_RENAMED = auto()
    LEFT_OUT = auto()
    SHELL_VARIABLE = auto()

    # What a history of runs comes to.
    STEP = auto()
    ODD_RUN = auto()
    LATEST_DIFFERS = auto()  # it is too early to tell a step from an odd run
    BEGAN_TO_FAIL = auto()
    WORKS_AGAIN = auto()
    STEADY = auto()

    # Only under a table.
    CAPTION = auto()  # how to read it
    DEVICE = auto()
    APPROVED = auto()  # the reference is an approved run
    NOT_VERIFIED = auto()
    MEAN_RATIOS = auto()
    BURNS_A_CORE = auto()
    COMMAND = auto()  # for a shell, so it is never wrapped


@dataclass(init=False, unsafe_hash=True)
class Finding:
    """Two that have the same text are equal, so that nothing is said twice.

    Code tells findings apart by their tags, and never by their words.
    """

    text: str
    tag: Tag = field(compare=False)
    cells: tuple[Row, ...] = field(compare=False)  # with a `ratio`, its top and then its bottom
    figures: Mapping[str, Figure] = field(compare=False)  # by names that end in their unit

    def __init__(
        self, tag: Tag, text: str, cells: Iterable[Row] = (), /, **figures: Figure | None
    ) -> None:
        self.text, self.tag, self.cells = text, tag, tuple(cells)
        self.figures = {name: value for name, value in figures.items() if value is not None}

    def __str__(self) -> str:
        return self.text

    def followed_by(self, sentence: str) -> "Finding":
        return Finding(self.tag, f"{self} {sentence}", self.cells, **self.figures)
