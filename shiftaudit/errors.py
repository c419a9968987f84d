"""Errors that a user can put right."""


class ShiftAuditError(ValueError):
    """One line that names the cause and the remedy.

    The message may reach a log or Prefect, so it holds no path, identifier or cell value. Those go
    in `private`, which only the operator's own terminal shows.
    """

    def __init__(self, message: str, private: str = "") -> None:
        super().__init__(message)
        self.private = private


class NotAnImage(ShiftAuditError):
    """The file holds no acquired image: a viewer, a report, a segmentation."""


class UnsupportedImage(ShiftAuditError):
    """The file holds an image that is not read: a volume, an unknown codec, one past the limits."""


class BrokenImage(ShiftAuditError):
    """The file should hold an image, but is cut short or corrupt."""
