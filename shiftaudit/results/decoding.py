"""Bytes as text."""

from charset_normalizer import from_bytes


def decoded(content: bytes) -> str | None:
    """The text of a file in UTF-8, UTF-16 or Windows-1252, or None if it is none of those."""
    guess = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100).best()
    return None if guess is None else str(guess)
