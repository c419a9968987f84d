"""The monitoring plan, as written in shiftaudit.toml."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from shiftaudit.assumptions import Assumptions
from shiftaudit.errors import ShiftAuditError
from shiftaudit.mappings import Reports, Results
from shiftaudit.pacs import DicomWeb

SOLE_PRODUCT = "model"
"""The name of the product that [model] describes."""


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    return (info.context or Path.cwd()) / path.expanduser()


Location = Annotated[Path, AfterValidator(_beside_file)]
"""A path that, when relative, starts from the folder of the file that names it."""


def parse_place(text: str | Path | DicomWeb) -> Path | DicomWeb:
    """What a user typed for a source: the address of a PACS, or else a path."""
    if not isinstance(text, str):
        return text
    try:
        return DicomWeb.model_validate(text) if DicomWeb.is_address(text) else Path(text)
    except ValidationError as error:
        raise ShiftAuditError(_faults(error)) from None


Place = Annotated[Location | DicomWeb, BeforeValidator(parse_place)]


def _faults(error: ValidationError) -> str:
    faults = (
        f"{_setting(e['loc'])}: {e['msg'].removeprefix('Value error, ')}".removeprefix(": ")
        for e in error.errors()
    )
    return f"Correct these settings: {'; '.join(faults)}."


class Settings(BaseModel):
    """A TOML table in which a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @classmethod
    def from_toml(cls, path: Path) -> Self:
        try:
            # Text copied from a page has no-break spaces, which look like any other.
            table = tomllib.loads(path.read_text(encoding="utf-8-sig").replace("\N{NO-BREAK SPACE}", " "))
            return cls.model_validate(table, context=path.resolve().parent)
        except OSError as error:
            problem = f"A settings file cannot be read ({error.strerror}); check its path."
        except UnicodeDecodeError:
            problem = "A settings file is not UTF-8 text; save it as UTF-8."
        except tomllib.TOMLDecodeError as error:
            fault, _, place = str(error).rpartition(" (at ")  # The fault may quote a key.
            raise ShiftAuditError(
                f"A settings file is not valid TOML (at {place}. Put Windows paths in 'single quotes'. "
                "In text copied from a page, retype curly quotes and remove any ``` lines.",
                private=f"{path}: {fault}",
            ) from None
        except ValidationError as error:
            whole = [".".join(map(str, e["loc"])) for e in error.errors() if "..." in _setting(e["loc"])]
            typed = [e["input"] for e in error.errors() if "eligibility" in e["loc"]]
            whole += [f'"{value}"' for value in typed if isinstance(value, str)]
            raise ShiftAuditError(_faults(error), private="; ".join([str(path), *whole])) from None
        raise ShiftAuditError(problem, private=str(path))


def _setting(place: tuple[int | str, ...]) -> str:
    """A setting's name, fit for a log. A key that is a scanner's name or a heading may name a person."""
    keys = [str(key) if isinstance(key, int) or re.fullmatch("[a-z_]+", key) else "..." for key in place]
    return ".".join([keys[0], "..."] if keys[1:] and keys[0] in ("aliases", "columns") else keys)


class Encoder(Settings):
    """The network that turns an image into features."""

    name: str = "vit_small_patch16_224.dino"
    weights: Literal["pretrained", "random"] | Location = Field(
        default="pretrained", union_mode="left_to_right"
    )
    layer: Literal["default", "last"] | Annotated[int, Field(ge=1)] = "default"

    @classmethod
    def named(cls, text: str) -> Self:
        """A timm name, `random:NAME`, `task-model` or a folder of weights, then perhaps `@LAYER`."""
        name, at, layer = text.rpartition("@")
        revision = name.startswith(("hf-hub:", "hf_hub:")) and not re.fullmatch(
            r"last|default|\d{1,3}", layer
        )
        if not at or revision or Path(text).exists():
            name, layer = text, "default"
        source = {"name": name.removeprefix("random:")}
        if name.startswith("random:"):
            source["weights"] = "random"
        elif name.startswith((".", "/", "~")) or Path(name).exists():
            source = {"weights": str(Path(name).expanduser().resolve())}
        try:
            return cls.model_validate({**source, "layer": layer})
        except ValidationError:
            raise ShiftAuditError(
                "After @, an encoder takes `last` or a block number from 1.", text
            ) from None


def _one_term(word: str) -> str:
    if re.search("[,;|]", word) or not word.strip():
        raise ValueError('This is not one value; write each in its own quotes, as in ["PA", "AP"]')
    return word


Terms = tuple[Annotated[str, AfterValidator(_one_term)], ...]
Age = Annotated[FiniteFloat, Field(ge=0)]


class Eligibility(Settings):
    """Which images count. An empty list admits every value."""

    modalities: Terms = ()
    views: Terms = ()
    body_parts: Terms = ()
    min_age: Age | None = None
    max_age: Age | None = None
    for_processing: bool = False
    synthetic: bool = False

    @model_validator(mode="after")
    def _check_ages(self) -> Self:
        if self.min_age is not None and self.max_age is not None and self.min_age > self.max_age:
            raise ValueError("min_age is above max_age, which admits nobody")
        return self


class Tables(Settings):
    """Tables that describe a folder of images."""

    labels: tuple[Location, ...] = ()
    scores: tuple[Location, ...] = ()
    attributes: tuple[Location, ...] = ()


class Source(Tables):
    """Where images are: in a folder or ZIP file, or else in a PACS."""

    folder: Location | None = None
    dicomweb: DicomWeb | None = None
    site: str | None = None

    @classmethod
    def at(cls, place: Path | DicomWeb, site: str | None = None) -> Self:
        return cls(folder=place, site=site) if isinstance(place, Path) else cls(dicomweb=place, site=site)

    @property
    def place(self) -> Path | DicomWeb:
        place = self.folder or self.dicomweb
        assert place
        return place

    @model_validator(mode="after")
    def _check_place(self) -> Self:
        if bool(self.folder) == bool(self.dicomweb):
            raise ValueError("give either folder or dicomweb")
        if self.folder and re.search(r"\bhttps?:[/\\]", str(self.folder)):
            raise ValueError("write a PACS's address as dicomweb, and not as folder")
        return self


class Feed(Source):
    """A source that is read every night."""

    product: str | None = None
    """Whose scores and labels its tables hold."""
    may_be_empty: bool = False


Share = Annotated[float, Field(gt=0, lt=1)]


class Floor(Settings):
    """The least performance that is acceptable."""

    sensitivity: Share | None = None
    specificity: Share | None = None
    ppv: Share | None = None
    auc: Share | None = None


class Product(Settings):
    """One monitored AI product. Without `path`, its scores come from tables."""

    path: Location | None = None
    threshold: FiniteFloat | dict[str, FiniteFloat] | None = None
    floor: Floor = Floor()
    floors: dict[str, Floor] = Field(default_factory=dict)
    """By finding, in place of `floor`."""
    tolerance: float = Field(default=0.05, gt=0, lt=0.5)
    """The loss of sensitivity or specificity that does not matter."""
    multi_label: bool = False
    eligibility: Eligibility = Eligibility()
    validation: Source | None = None
    scores: tuple[Location, ...] = ()
    labels: tuple[Location, ...] = ()
    formerly: str | None = None
    """The name under which its history was stored."""
    results: Results = Results()
    in_reports: tuple[str, ...] | dict[str, tuple[str, ...]] = ()
    """The findings in a radiologist's report that make a case positive, for all or for each of its own."""

    def without_paths(self) -> Self:
        """What bears on findings. The model and the validation set go by their own hashes."""
        paths = {"path": None, "validation": None, "scores": (), "labels": (), "formerly": None}
        return self.model_copy(
            update=paths | {"results": Results(missing_result=self.results.missing_result)}
        )


class Alarms(Settings):
    false_per_year: float = Field(default=1.0, gt=0, le=52)
    notify: tuple[str, ...] = ()


class Compute(Settings):
    workers: int | None = Field(default=None, ge=1)
    device: str = "auto"
    dask: str | None = None


class Plan(Settings):
    time_zone: ZoneInfo = ZoneInfo("UTC")
    model: Product | None = None
    products: dict[Annotated[str, Field(pattern=r"^\w[\w .+-]{0,59}$")], Product] = Field(
        default_factory=dict
    )
    encoder: Encoder = Encoder()
    sources: tuple[Feed, ...] = ()
    validation: Source | None = None
    eligibility: Eligibility = Eligibility()
    aliases: dict[str, Annotated[str, Field(pattern=r"\S")]] = Field(default_factory=dict)
    columns: dict[str, str] = Field(default_factory=dict)
    assume: Assumptions = Assumptions()
    reports: Reports = Reports()
    alarms: Alarms = Alarms()
    compute: Compute = Compute()

    def assuming(self, answers: Assumptions) -> Self:
        """The plan with a command's own answers in place of its standing ones."""
        return self.model_copy(update={"assume": self.assume.model_copy(update=answers.given)})

    @property
    def monitored(self) -> dict[str, Product]:
        """Every product by name, with the plan's own eligibility and validation set as its defaults."""
        # A new plan has an empty [model], which is no product once others are listed.
        unnamed = not self.products or (self.model and self.model.model_fields_set)
        listed = ({SOLE_PRODUCT: self.model or Product()} if unnamed else {}) | self.products
        monitored = {}
        for name, product in listed.items():
            rules = self.eligibility.model_dump() | product.eligibility.model_dump(exclude_unset=True)
            # A table of scores is one product's, so a validation set that has one is not shared.
            shares = len(listed) == 1 or name == SOLE_PRODUCT or product.path
            monitored[name] = product.model_copy(
                update={
                    "eligibility": Eligibility(**rules),
                    "validation": product.validation or (self.validation if shares else None),
                }
            )
        return monitored

    def lists_scores_of(self, name: str) -> bool:
        """Whether a product's results are read every night, from its own places or a source's."""
        fed, monitored = (
            {feed.product or SOLE_PRODUCT for feed in self.sources if feed.scores},
            self.monitored,
        )
        return bool(monitored[name].scores or name in fed or (fed and len(monitored) == 1))

    @property
    def places(self) -> list[Path | DicomWeb]:
        """Wherever it names images: its sources and its validation sets."""
        validation = (product.validation for product in self.monitored.values())
        return [source.place for source in (*self.sources, *validation) if source]

    @property
    def rules(self) -> list[Eligibility]:
        """Each product's. An image counts if any of them admits it."""
        return [product.eligibility for product in self.monitored.values()]

    @model_validator(mode="after")
    def _check_products(self) -> Self:
        monitored = self.monitored
        if len({name.casefold() for name in monitored}) < len(monitored):
            raise ValueError("two products have the same name")
        if self.validation and self.validation not in [product.validation for product in monitored.values()]:
            raise ValueError("[validation] is no product's; write it as [products.NAME.validation]")
        for number, feed in enumerate(self.sources, 1):
            if feed.product and feed.product not in monitored:
                raise ValueError(f"source {number} names a product that the plan does not have")
        return self
