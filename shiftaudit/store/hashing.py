"""Keyed hashes, which stand for identifiers and paths everywhere in the store."""

import re
from dataclasses import dataclass, field
from hashlib import blake2b

from shiftaudit.results.tables.cells import tidy

_EXTENSION = re.compile(r"\.(dcm|dicom|dic|ima|img|png|jpe?g|tiff?|bmp)$")
_NOBODY = re.compile(r"|anon(ymous|ymi[sz]ed)?|removed|redacted")


@dataclass(frozen=True)
class Key:
    secret: bytes = field(repr=False)

    def hash(self, *parts: object) -> int:
        """64 bits of keyed BLAKE2b. The first part says what is hashed, so that kinds never collide."""
        message = "\0".join(map(str, parts)).encode(errors="surrogatepass")
        return int.from_bytes(blake2b(message, key=self.secret, digest_size=8).digest())

    def identifier(self, column: str, value: str | None) -> int | None:
        """Hash an identifier alike in a header and in a table. A placeholder identifies nothing."""
        value = (value or "").strip(" \0").casefold()
        return None if _NOBODY.fullmatch(value) else self.hash(column, value)

    def path_endings(self, path: str) -> list[int]:
        """Hash each way to end a path, from the bare name up, whatever its slashes, case or extension."""
        plain = _EXTENSION.sub("", tidy(path).casefold())
        parts = [part for part in re.split(r"[\\/]", plain) if part not in ("", ".", "..")] or [""]
        return [self.hash("name", *parts[-length:]) for length in range(1, len(parts) + 1)]
