"""`dispatch=enqueue`: each command is enqueued in the sample, as it is written."""

from runner.strategies.base import Submitting


class Enqueue(Submitting):
    """What a program does unless it has been tuned."""

    position = 1


STRATEGY = Enqueue
