"""The loop that trains every network: a user's own finder, and those that the package ships."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any


def training_steps(
    loss_at: Callable[[int], Any],
    steps: Iterable[int],
    weights: Sequence[Any],
    updates: Sequence[Callable[[], object]],
) -> Iterator[tuple[int, float]]:
    """Take each step of gradient descent in torch, and yield its number and its loss.

    `updates` are called in order once the gradients are known, such as the `step` of an optimiser
    and then that of its schedule.
    """
    for step in steps:
        for weight in weights:
            weight.grad = None
        loss = loss_at(step)
        loss.backward()
        for update in updates:
            update()
        yield step, loss.item()
