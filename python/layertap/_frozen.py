"""Objects that refuse an assignment which they would ignore."""

from typing import ClassVar


class Frozen:
    """Only private attributes, and those that the class annotates, can be set.

    In PyTorch, `model.fc = ...` changes a network. Here it would change nothing, so it raises. A
    user's own subclass may have any attributes.
    """

    # What to do instead.
    _remedy: ClassVar[str]

    def __setattr__(self, name: str, value: object) -> None:
        kind = type(self)
        if Frozen in kind.__bases__ and name[:1] != "_" and name not in kind.__annotations__:
            raise AttributeError(f"{kind.__name__}.{name} cannot be set: {self._remedy}")
        super().__setattr__(name, value)
