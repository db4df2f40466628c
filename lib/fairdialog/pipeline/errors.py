"""Errors that are caused by a user's input, and are shown without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class RunError(ValueError):
    """An error whose message names the cause and the remedy, so it is shown without a traceback."""

    def _render_traceback_(self) -> list[str]:  # IPython's hook
        return [f"RunError: {self}"]


class NotebookCrash(RunError):
    """A notebook failed for a reason other than its input. Its executed copy contains the traceback."""


@contextmanager
def convert_input_errors(*error_types: type[Exception]) -> Iterator[None]:
    """Convert errors to RunError while a user's input is checked. This is also a decorator.

    Args:
        *error_types: The types to convert. The default is OSError and ValueError.

    Raises:
        RunError: With the original error's message.
    """
    try:
        yield
    except error_types or (OSError, ValueError) as error:  # noqa: B030 (both operands are tuples of types)
        raise RunError(str(error)) from error


def build_unknown_name_error(kind: str, name: str, choices: Iterable[str]) -> RunError:
    """Build the error for a misspelt name.

    Args:
        kind: What the name identifies, such as "profile".
        name: The unknown name.
        choices: The valid names.

    Returns:
        An error that suggests the closest valid name, or lists all of them if none is close.
    """
    choices = list(choices)
    matches = get_close_matches(name, choices, n=1)
    hint = f"Did you mean {matches[0]!r}?" if matches else f"Choose from: {', '.join(choices)}."
    return RunError(f"Unknown {kind} {name!r}. {hint}")
