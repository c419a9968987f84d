"""The monitoring plan, as written in shiftaudit.toml."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo

from shiftaudit.errors import ShiftAuditError


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    return (info.context or Path.cwd()) / path.expanduser()


Location = Annotated[Path, AfterValidator(_beside_file)]
"""A path that, when relative, starts from the folder of the file that names it."""


class Settings(BaseModel):
    """A TOML table in which a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @classmethod
    def from_toml(cls, path: Path) -> Self:
        try:
            table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            return cls.model_validate(table, context=path.resolve().parent)
        except OSError as error:
            problem = f"A settings file cannot be read ({error.strerror}); check its path."
        except UnicodeDecodeError:
            problem = "A settings file is not UTF-8 text; save it as UTF-8."
        except tomllib.TOMLDecodeError as error:
            problem = f"A settings file is not valid TOML: {error}. Put Windows paths in 'single quotes'."
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            problem = f"Correct these settings: {'; '.join(faults)}."
        raise ShiftAuditError(problem, private=str(path))


class Model(Settings):
    """The monitored model. Without `path`, its scores come from tables."""

    path: Location | None = None
    threshold: float = 0.5
    multi_label: bool = False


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
        if not at or Path(text).exists():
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


class Eligibility(Settings):
    """Which images count. An empty list admits every value."""

    modalities: tuple[str, ...] = ()
    views: tuple[str, ...] = ()
    body_parts: tuple[str, ...] = ()
    min_age: float | None = None
    max_age: float | None = None
    for_processing: bool = False
    synthetic: bool = False


class Tables(Settings):
    """Tables that describe a folder of images."""

    labels: tuple[Location, ...] = ()
    scores: tuple[Location, ...] = ()
    attributes: tuple[Location, ...] = ()


class Source(Tables):
    folder: Location
    site: str | None = None


class Alarms(Settings):
    false_per_year: float = Field(default=1.0, gt=0, le=52)
    notify: tuple[str, ...] = ()


class Compute(Settings):
    workers: int | None = Field(default=None, ge=1)
    device: str = "auto"
    dask: str | None = None


class Plan(Settings):
    time_zone: ZoneInfo = ZoneInfo("UTC")
    model: Model = Model()
    encoder: Encoder = Encoder()
    sources: tuple[Source, ...] = ()
    validation: Source | None = None
    eligibility: Eligibility = Eligibility()
    aliases: dict[str, str] = Field(default_factory=dict)
    columns: dict[str, str] = Field(default_factory=dict)
    alarms: Alarms = Alarms()
    compute: Compute = Compute()
