"""The colours and strokes of all charts. Green is for what the checker accepted, and for nothing else."""

from dataclasses import dataclass

INK = "#1c2530"
SOFT = "#5b6672"
GREEN = "#0b6e54"
RED = "#b3261e"
BLUE = "#24589e"
AMBER = "#b4690e"
RISING = "#f7f8fb", "#c5d3ea", "#8ba3d2", "#5a6db0", "#332f70"  # a ramp from low to high values
DIVERGING = BLUE, "#92b4dc", "#fafafa", "#e8b27d", "#b4540e"  # one from negative to positive values


@dataclass(frozen=True)
class Style:
    """How a mark looks. `width` is a line's, or a dot's radius, in pixels. Dots that are `dashed` are hollow."""

    colour: str
    width: float = 1.5
    dashed: bool = False


PROVED = Style(GREEN, 2)
PROVED_DOT = Style(GREEN, 5.5)
ASKED = Style(SOFT, 1.2, dashed=True)
REQUIRED = Style(RED, 1.5, dashed=True)
FIRST = Style("#b4bcc6", 4)  # of two models; broad, so that it shows under the second
SECOND = Style(BLUE, 1.6)
SAMPLED = Style(AMBER, 1.5)
SAMPLED_DOT = Style(AMBER, 4, dashed=True)
GUIDE = Style("#c9cfd6", 1)
