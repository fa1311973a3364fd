"""Every error turnkeep raises. A message is one line that names the cause and the cure."""


class TurnkeepError(Exception):
    """The root of turnkeep's errors."""


class UsageError(TurnkeepError, ValueError):
    """The call or its input is wrong, and would fail the same way again."""


class OwnershipError(UsageError):
    """The thread belongs to another user."""


class StorageError(TurnkeepError):
    """The database could not be opened, read or written."""


class ModelError(TurnkeepError):
    """A model could not be loaded, or gave an unusable answer."""


class Superseded(TurnkeepError):
    def __init__(self) -> None:
        super().__init__("another turn took this thread while this one was paused: send the message again")


def missing_extra(feature: str, extra: str) -> UsageError:
    return UsageError(f"{feature} needs the '{extra}' extra: in turnkeep's checkout, run pip install '.[{extra}]'")
