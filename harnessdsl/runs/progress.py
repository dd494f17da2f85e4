"""How a run tells what it is doing."""

from harnessdsl.runs.budget import Meter
from harnessdsl.runs.scores import Score


class Progress:
    """This one says nothing."""

    def stage(self, title: str, episodes: int) -> None:
        """A batch of episodes begins."""

    def episode(self, score: Score, meter: Meter) -> None:
        """One of them has ended."""

    def say(self, text: str) -> None:
        """Something worth a line of its own."""
