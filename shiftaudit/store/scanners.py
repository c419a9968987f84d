"""What a scanner is, and what it is called."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from shiftaudit.errors import ShiftAuditError
from shiftaudit.store.disclosure import Disclosure
from shiftaudit.store.hashing import Key


class Origin(NamedTuple):
    """A site and a unit, as ingest or an attributes table gave them."""

    number: int
    """What the catalogue calls it. Origins are numbered in order of their first images."""
    site: str
    unit: str

    def id(self, key: Key) -> str:
        return f"{key.hash('scanner', self.site, self.unit):016x}"

    def names(self, aliases: Mapping[str, str]) -> tuple[str, str]:
        """Its site's name and its own. An alias may use the site's old name or its new one."""
        site = site_name(self.site, aliases)
        plain = f"{site} / {self.unit}"
        return site, _alias(f"{self.site} / {self.unit}", aliases) or _alias(plain, aliases) or plain

    def shown(self, aliases: Mapping[str, str], disclosure: Disclosure) -> tuple[str, str]:
        """As `names`, with a neutral label for each part that may not be printed."""
        site, name = self.names(aliases)
        aliased = name in aliases.values()
        return disclosure.show(
            site
        ), name if aliased else f"{disclosure.show(site)} / {disclosure.unit(self.unit)}"


@dataclass(frozen=True)
class Scanner:
    id: str
    """That of its oldest origin, so it survives renaming and merging."""
    name: str
    site: str
    origins: dict[int, str]
    """The id of each origin, by number."""
    private: tuple[str, str] = field(default=("", ""), repr=False, compare=False)
    """Its site's name and its own, whether or not they may be printed. For the operator's terminal only."""


def name_scanners(
    origins: Iterable[Origin], aliases: Mapping[str, str], key: Key, disclosure: Disclosure
) -> dict[str, Scanner]:
    """By id, in order of name. Origins that are given one name are one scanner."""
    named: dict[str, Scanner] = {}
    for origin in sorted(origins):
        private, (site, name) = origin.names(aliases), origin.shown(aliases, disclosure)
        scanner = named.setdefault(name, Scanner(origin.id(key), name, site, {}, private))
        scanner.origins[origin.number] = origin.id(key)
    return {scanner.id: scanner for _, scanner in sorted(named.items())}


def idle_aliases(origins: Iterable[Origin], aliases: Mapping[str, str]) -> list[str]:
    """Those that match no site and no scanner."""
    known = {
        name.lower()
        for _, site, unit in origins
        for name in (site, f"{site} / {unit}", f"{site_name(site, aliases)} / {unit}")
    }
    return [name for name in aliases if name.lower() not in known]


def find_scanner(scanners: Iterable[Scanner], name: str) -> Scanner:
    """By its whole name, or by any part of it that only one has."""
    known, name = list(scanners), name.strip().casefold()
    spelt = [(s, (s.name.casefold(), s.private[1].casefold())) for s in known]
    matches = [s for s, own in spelt if name in own] or [
        s for s, own in spelt if any(name in one for one in own)
    ]
    if len(matches) != 1:
        problem = "Several scanners match" if matches else "No scanner matches"
        names = "; ".join(scanner.name for scanner in matches or known)
        raise ShiftAuditError(f"{problem} that name; choose one of these.", names)
    return matches[0]


def site_name(site: str, aliases: Mapping[str, str]) -> str:
    return _alias(site, aliases) or site


def _alias(name: str, aliases: Mapping[str, str]) -> str | None:
    return next((alias for old, alias in aliases.items() if old.lower() == name.lower()), None)
