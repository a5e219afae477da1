"""The words in which a claim, and the checker's reading of it, are judged."""

from enum import StrEnum


class Verdict(StrEnum):
    """A verdict. It is a string too, which equals, prints and is stored as its name in lower case.

    Attributes
    ----------
    PROVED
        The claim holds for every real input of its domain, and the checker has accepted the proof.
    REFUTED
        It fails, and that failure is proved.
    UNDECIDED
        Neither was proved. The bounds that the result gives still hold.
    ACCEPTED, REJECTED
        Only from `check`: whether a bundle's evidence supports its claim, which has a verdict of its own.
    """

    PROVED = "proved"
    REFUTED = "refuted"
    UNDECIDED = "undecided"
    ACCEPTED = "accepted"
    REJECTED = "rejected"

    def __repr__(self) -> str:
        return repr(self.value)
