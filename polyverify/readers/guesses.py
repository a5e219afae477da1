"""What reading had to guess, and the rule that nothing is proved about a guess that nobody has settled.

A guess is an assumption of the model's origin with a mark in front, so it survives saving and loading.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from polyverify.errors import InputError
from polyverify.model import Model

OPEN = "unconfirmed guess: "
ACCEPTED = "accepted guess: "


@dataclass(frozen=True)
class Question:
    """Something that a file leaves open. With `has_default`, the first answer is likelier than the rest."""

    answers: tuple[str, ...]
    has_default: bool


@dataclass
class ReadingChoices:
    """The answers for one attempt at reading. `asked` collects the questions that the attempt met.

    `suspicious` is set where the file shows that something is there, but not what it does.
    """

    picked: dict[str, str] = field(default_factory=dict)
    asked: dict[str, Question] = field(default_factory=dict)
    suspicious: bool = False

    def choose(self, question: str, answers: Sequence[str], has_default: bool = True) -> str:
        """The answer that was picked for this attempt, or else the first. The question is noted."""
        self.asked.setdefault(question, Question(tuple(dict.fromkeys(answers)), has_default))
        return self.picked.get(question, answers[0])

    def answers(self) -> dict[str, str]:
        """The answer that this attempt gave to each question that it met."""
        return {name: self.picked.get(name, question.answers[0]) for name, question in self.asked.items()}


def open_guesses(model: Model) -> list[str]:
    """The guesses that are neither confirmed nor accepted."""
    return [text.removeprefix(OPEN) for text in model.origin.assumptions if text.startswith(OPEN)]


def _with_assumptions(model: Model, texts: Sequence[str]) -> Model:
    """The model with just these assumptions in its origin, each stated once."""
    assumptions = tuple(dict.fromkeys(texts))
    if assumptions == model.origin.assumptions:
        return model
    return replace(model, origin=replace(model.origin, assumptions=assumptions))


def assuming(model: Model, *texts: str) -> Model:
    """The model with these assumptions added to its origin."""
    return _with_assumptions(model, [*model.origin.assumptions, *texts])


def accepted(model: Model) -> Model:
    """The model with its open guesses marked as accepted by the user."""
    texts = model.origin.assumptions
    return _with_assumptions(
        model, [ACCEPTED + text.removeprefix(OPEN) if text.startswith(OPEN) else text for text in texts]
    )


def confirmed(model: Model) -> Model:
    """The model with its guesses as plain assumptions, for when the original's outputs bear them out."""
    texts = model.origin.assumptions
    return _with_assumptions(model, [text.removeprefix(OPEN).removeprefix(ACCEPTED) for text in texts])


def require_settled(model: Model) -> None:
    """Refuse a model that has an open guess."""
    if guesses := open_guesses(model):
        raise InputError(
            f"A proof would rest on guesses about the model ({'; '.join(guesses)}); confirm them with "
            "--samples, a file of its inputs and outputs, or accept them with --as-read (as_read=True)."
        )
