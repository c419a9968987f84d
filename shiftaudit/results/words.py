"""Words as people type them, in a cell or an array."""

import re
import unicodedata

YES = frozenset({"1", "yes", "y", "true", "t", "positive", "pos", "present", "ja", "oui", "wahr", "vrai"})
NO = frozenset({"0", "no", "n", "false", "f", "negative", "neg", "absent", "nein", "non", "falsch", "faux"})
MISSING = frozenset(
    {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "?", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null"}
    | {"\\n", "missing", "unknown", "pending", "uncertain", "error", "failed"}
    | {"not read", "unread", "not reviewed", "not reported", "unreported", "not assessed", "non-diagnostic"}
    | {"#n/a", "#value!", "#div/0!", "#ref!"}
)

_HALF_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_FULL_WIDTH_FIGURES = re.compile(r"[ -@\uff01-\uff20]+")


def tidy(text: str) -> str:
    """Without the invisible characters, odd spaces and leading apostrophe that copying leaves behind."""
    if not (text.isascii() and text.isprintable()):
        visible = (c for c in unicodedata.normalize("NFC", text) if c.isprintable() or c.isspace())
        text = re.sub(r"\s", " ", "".join(visible)).replace("\N{MINUS SIGN}", "-")
        if _FULL_WIDTH_FIGURES.fullmatch(text):  # As a Japanese or Chinese keyboard types them.
            text = unicodedata.normalize("NFKC", text)
    text = text.strip()
    if text.startswith('="') and text.endswith('"'):
        return text[2:-1].strip()
    return text.strip("'").strip() if text.startswith("'") else text


def slug(text: str) -> str:
    """A name, whatever its letter case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "_", tidy(text).translate(_HALF_WIDTH).casefold()).strip("_")


def is_missing(text: str) -> bool:
    return text.casefold() in MISSING
