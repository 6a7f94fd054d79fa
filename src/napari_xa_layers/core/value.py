"""The base of what is saved of a user's work."""

from typing import Any, Self

from pydantic import BaseModel


class Value(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """An immutable part of the annotations. Two windows' changes to it merge field by field."""

    def but(self, **changes: Any) -> Self:
        """Return a copy with these fields changed."""
        return self.model_copy(update=changes)
