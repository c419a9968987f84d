"""What a product is: its lasting id, and the findings that its tables may score."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel, ConfigDict

from shiftaudit import plan
from shiftaudit.errors import ShiftAuditError
from shiftaudit.results.polarity import sign
from shiftaudit.results.tables.cells import slug
from shiftaudit.store.eligibility import without_free_text
from shiftaudit.store.journal import ActKind, Journal


class Product(BaseModel):
    """All that decides how a product's stored rows are read."""

    model_config = ConfigDict(frozen=True)

    id: str
    """The name under which its rows are stored. Renaming the product leaves it alone."""
    name: str
    settings: plan.Product = plan.Product()
    model: str | None = None
    """The id of the model that scores for it. Without one, scores come from tables."""
    model_classes: tuple[str, ...] = ()
    model_multi_label: bool = False

    @property
    def independent_findings(self) -> bool:
        """Whether the plan says that a table's columns of scores are separate findings."""
        thresholds = self.settings.threshold
        return self.settings.multi_label or (isinstance(thresholds, dict) and len(thresholds) > 1)

    @property
    def public_settings(self) -> plan.Product:
        """What bears on findings, without anything that may not be printed."""
        eligibility = without_free_text(self.settings.eligibility)
        return self.settings.without_paths().model_copy(update={"eligibility": eligibility})

    def threshold(self, finding: str) -> float | None:
        """The threshold that the plan gives this finding, if any."""
        given = self.settings.threshold
        if isinstance(given, dict):
            return {slug(name): value for name, value in given.items()}.get(slug(finding))
        return given

    def in_reports(self, finding: str, *, sole: bool = False) -> Sequence[str]:
        """What a report must name for the finding to be present. A `sole` one may bear the product's name."""
        given = self.settings.in_reports
        if isinstance(given, dict):
            return {slug(name): names for name, names in given.items()}.get(slug(finding), [finding])
        if sole and given:
            return given
        return [self.name] if sole and sign(slug(finding)) else [finding]


@dataclass(frozen=True)
class Import:
    """What the journal keeps of one imported table."""

    kind: str
    product: str | None
    product_name: str | None
    site: str | None
    origin: int
    content: int
    """Hashes of the table's path and of its bytes."""
    rows: int
    columns: Sequence[str] = ()
    """Its columns of scores."""
    unit_scale: bool = True
    """Whether they stay within 0 and 1."""
    named: Sequence[str] = ()
    """Its columns of attributes, which were listed or which a person named."""
    whole: bool = False
    """False where it was stored by its changes."""
    sender: int | None = None
    """For results that came as messages, the hash of their sender's name, if they gave one."""
    independent: bool = False
    """Whether those messages showed their findings to be independent of each other."""
    changed: int = 0
    """How many images had another label or score before it."""

    def follows(self, other: "Import") -> bool:
        """Whether both were read from one place, for one product."""
        return (self.origin, self.product) == (other.origin, other.product)


def imports(journal: Journal) -> list[Import]:
    return [Import(**act.detail) for act in journal.standing(ActKind.IMPORT)]


def products(settings: plan.Plan, journal: Journal) -> list[Product]:
    """The plan's products, each with the id that its name has had in the store."""
    ids = {one.product_name: one.product for one in imports(journal) if one.product}
    monitored, found = settings.monitored, []
    for name, product in monitored.items():
        # Giving [model] a name is no new product.
        earlier = ids.get(plan.SOLE_PRODUCT) if len(monitored) == 1 else None
        identity = ids.get(product.formerly, product.formerly) or ids.get(name) or earlier or name
        found.append(Product(id=identity, name=name, settings=product))
    if len({product.id for product in found}) < len(found):
        raise ShiftAuditError("Two products claim one history; check their names and `formerly` in the plan.")
    return found


def choose(known: Sequence[Product], name: str | None) -> Product:
    """The product that a user named. With only one, the name may be left out."""
    fitting = [
        product for product in known if name is None or product.name.casefold() == name.strip().casefold()
    ]
    if len(fitting) != 1:
        problem = "The plan has no such product" if name else "The plan has several products"
        names = ", ".join(product.name for product in known)
        raise ShiftAuditError(
            f"{problem}; name one of {names} with --product, or with `product` in its [[sources]] table. "
            "A new one needs a [products.NAME] table in shiftaudit.toml."
        )
    return fitting[0]


@dataclass(frozen=True)
class Findings:
    """The columns that a product's tables of scores have had."""

    columns: tuple[str, ...] = ()
    unit_scale: bool = True
    independent: bool = False

    @classmethod
    def of(cls, product: Product, tables: Iterable[Import]) -> Self:
        found = cls()
        for table in tables:
            if table.product == product.id and table.columns:
                # Only a format 1 store holds tables that do not fit each other. There, the newest counted.
                columns = table.columns if found.renames(table) else (*found.columns, *table.columns)
                unit_scale = found.unit_scale and table.unit_scale
                found = cls(tuple(dict.fromkeys(columns)), unit_scale, found.independent or table.independent)
        return found

    def renames(self, table: Import) -> bool:
        """A product that lists only what it finds may well list other findings each time."""
        return not (self.independent and table.independent) and not set(self.columns) & set(table.columns)

    def require_fit(self, table: Import, *, multi_label: bool, scale: bool = True) -> None:
        """A multi-label product may gain or leave out findings. Other changes would redefine history."""
        if not self.columns or not table.columns:
            return
        fixed = not (multi_label or self.independent or table.independent)
        if self.renames(table) or (fixed and set(table.columns) != set(self.columns)):
            raise ShiftAuditError(
                "The table scores other findings than this product's earlier tables, and was not stored. "
                "If it is another product's, add [products.NAME] to the plan and give --product. "
                'If a column was renamed, map it with --column "NEW=OLD". If the findings are independent of '
                "each other, set multi_label = true. If the earlier tables are wrong, withdraw them.",
                f"it has {', '.join(table.columns[:5])}; they have {', '.join(self.columns[:5])}",
            )
        if scale and self.unit_scale and not table.unit_scale:
            raise ShiftAuditError(
                "The table has scores outside 0 to 1, unlike this product's earlier tables, "
                "and was not stored. Put it on their scale, or give it to another product with --product."
            )
