"""The keys that belong to a run as a whole, though each of its cells carries them."""

from runner.errors import BadKey
from runner.planning.cells.schema import RUN_KEYS, CellConfig
from runner.planning.cells.tasks import Precision
from runner.planning.compose import Draft
from runner.planning.launchers import settle_launcher
from runner.settings.keys.numerals import to_share
from runner.settings.keys.secrets import is_worth_hiding
from runner.settings.schema import Launcher


class RunSettings:
    """The first cell sets them, and the others must agree. Only questions and tags may differ."""

    def __init__(self, notes: set[str]) -> None:
        self.launcher = Launcher()
        self.max_time_s: float | None = None  # if it is set, since commands differ in its default
        self._notes = notes
        self._first: CellConfig | None = None
        self._questions: dict[str | None, str | None] = {}  # by experiment
        self._tags: dict[str, None] = {}

    def add(self, draft: Draft, config: CellConfig) -> None:
        if self._first is None:
            self._first = config
            self.max_time_s = None if draft.tree.get("max_time_s") is None else config.max_time_s
            self.launcher = settle_launcher(config.launcher, draft, self._notes)
        self._questions.setdefault(draft.choices.get("experiment"), config.question)
        self._tags |= dict.fromkeys(config.tags)
        for key in RUN_KEYS:
            if key not in ("question", "tags") and getattr(config, key) != getattr(
                self._first, key
            ):
                problem = "differs between cells of one run. Set it on the command line."
                raise BadKey(key, problem).found_in(draft.origin(key))

    @property
    def config(self) -> CellConfig:
        assert self._first
        return self._first

    @property
    def precision(self) -> Precision | None:
        share = to_share(self.config.precision or "")
        return None if share is None else Precision(share, self.config.max_time_s)

    def question(self, secrets: set[str]) -> str | None:
        """Those of all experiments. No cell holds them, so no report would mask a secret there."""
        text = " ".join(dict.fromkeys(filter(None, self._questions.values())))
        return _without(secrets, text) or None

    def tags(self, secrets: set[str]) -> tuple[str, ...]:
        return tuple(_without(secrets, tag) for tag in self._tags)


def _without(secrets: set[str], text: str) -> str:
    for secret in filter(is_worth_hiding, secrets):
        text = text.replace(secret, "(hidden)")
    return text
