from collections.abc import Collection, Iterable
from difflib import get_close_matches

from ._records import Result


class MillraceError(Exception):
    """A model could not be loaded, or the fleet could not do what was asked."""


class JobError(MillraceError):
    """A job failed, in a call that returns no result to say so in."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)  # so that it can be pickled
        self.result = result
        failure = result["error"] or {"code": "", "message": ""}
        self.code = failure["code"]
        self.message = failure["message"]

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def succeeded(result: Result) -> Result:
    if result["error"]:
        raise JobError(result)
    return result


def check_keywords(given: Iterable[str], known: Collection[str]) -> None:
    """What Python does for named parameters, for those that come as **options."""
    for name in given:
        if name not in known:
            hint = "".join(f": did you mean {near!r}?" for near in get_close_matches(name, known, 1))
            raise TypeError(f"there is no option {name!r}{hint}")
