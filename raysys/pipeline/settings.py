"""All the settings of a run, and how a preset, a file and single overrides combine."""

import tomllib
from collections.abc import Iterable, Mapping
from importlib import resources
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from raysys.baselines.settings import CompareSettings
from raysys.ctr.settings import LlmSettings
from raysys.data.settings import DataSettings
from raysys.errors import InputError, suggestion
from raysys.expert.settings import ExpertSettings
from raysys.features.settings import FeatureSettings
from raysys.impute.settings import ImputeSettings, Method
from raysys.knowledge.settings import KnowledgeSettings
from raysys.section import Section
from raysys.training.monitor import Monitor

PRESETS = ("cpu", "gpu", "paper")
MAX_FILE = 2**20


class RaySettings(Section):
    workers: PositiveInt = 1
    """How many workers train together, and how many actors embed and score."""
    cpus: PositiveFloat | Literal["auto"] = "auto"
    """CPUs for each of them. `auto` shares out a private Ray's, and asks a cluster for up to 4."""
    gpus: NonNegativeFloat | Literal["auto"] = 0.0
    """GPUs for each of them. `auto` is 1 if Ray has any, or its autoscaler can start some."""
    shards: PositiveInt | Literal["auto"] = "auto"
    """Into how many groups of users the samples are cut. Results do not depend on it."""
    retries: NonNegativeInt = 5
    """How often training starts again, from its checkpoint, after a worker or its node has died."""
    checkpoint_seconds: PositiveFloat = Monitor.checkpoint_seconds
    """How much training a checkpoint is saved after."""
    dashboard: bool = False
    """Start the dashboard with a private Ray."""


class StudySettings(Section):
    methods: list[Method | Literal["none"]] = Field(
        ["none", "zero", "mean", "knn", "iterative", "llm", "auto"], min_length=1
    )
    """The imputation methods to compare."""
    share: float = Field(0.05, gt=0, le=0.5)
    """The share of cells to remove."""
    holes: Literal["random", "dependent"] = "random"
    """`dependent` removes more cells from the rows that rank high in the first column."""
    seeds: PositiveInt = 5
    """How often to repeat it, with other holes and splits."""
    rows: PositiveInt = 10_000
    """Use a seeded draw of this many rows where there are more."""
    minutes: PositiveFloat = 2.0
    """The limit of each fine-tune, unless `impute.minutes` sets one."""


class Settings(Section):
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the networks and the order of their samples."""
    data: DataSettings = DataSettings()
    knowledge: KnowledgeSettings = KnowledgeSettings()
    features: FeatureSettings = FeatureSettings()
    expert: ExpertSettings = ExpertSettings()
    llm: LlmSettings = LlmSettings()
    impute: ImputeSettings = ImputeSettings()
    compare: CompareSettings = CompareSettings()
    study: StudySettings = StudySettings()
    ray: RaySettings = RaySettings()

    @classmethod
    def resolve(
        cls, preset: str = "cpu", config: str | Path | None = None, overrides: Mapping[str, Any] | None = None
    ) -> Self:
        """Later sources win. `overrides` has dotted keys, nested tables, or both."""
        if preset not in PRESETS:
            raise InputError(f"{preset} is not a preset. {suggestion(preset, PRESETS)}")
        layers = [
            tomllib.loads((resources.files(__package__) / "presets" / f"{preset}.toml").read_text("utf-8"))
        ]
        layers += [_read(Path(config))] if config else []
        values: dict[str, Any] = {}
        for layer in [*layers, overrides or {}]:
            for key, value in _dotted(layer):
                _put(values, key, value)
        return cls.checked(values)


def all_keys(section: type[BaseModel] = Settings, prefix: str = "") -> dict[str, Any]:
    """Each setting's dotted key and its pydantic field."""
    keys: dict[str, Any] = {}
    for name, field in section.model_fields.items():
        nested = isinstance(field.default, Section)
        keys |= all_keys(type(field.default), f"{name}.") if nested else {prefix + name: field}
    return keys


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`section.key=value` as typed after `--set`. A value stays text, which its setting's type then reads."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment} has no value. Write it as section.key=value.")
        overrides[key.strip()] = value
    return overrides


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE + 1)
        if len(text) <= MAX_FILE:
            return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"The settings file {path} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"The settings file {path} is not TOML in UTF-8: {error}.") from None
    except RecursionError:
        raise InputError(f"The settings file {path} is nested too deeply.") from None
    raise InputError(f"The settings file {path} is larger than 1 MiB. Check that it is the right file.")


def _dotted(table: Mapping[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{name}.")
        else:
            yield prefix + name, str(value) if isinstance(value, Path) else value


def _put(values: dict[str, Any], key: str, value: Any) -> None:
    keys, parts = all_keys(), key.split(".", 2)
    field = keys.get(".".join(parts[:2]))
    empty = field and field.get_default(call_default_factory=True)
    if field is None or (len(parts) == 3 and not isinstance(empty, dict)):
        same_name = [known for known in keys if known.endswith(f".{parts[-1]}")]
        hint = f"Did you mean {' or '.join(same_name)}?" if same_name else suggestion(key, keys)
        raise InputError(f"{key} is not a setting. {hint}")
    if isinstance(empty, dict) and len(parts) == 2 and isinstance(value, str):
        for entry, text in _entries(key, value):
            _put(values, f"{key}.{entry}", text)
        return
    for part in parts[:-1]:
        values = values.setdefault(part, {})
    values[parts[-1]] = _typed(value, empty) if isinstance(value, str) and len(parts) < 3 else value


def _entries(key: str, text: str) -> list[tuple[str, str]]:
    entries = [entry.partition("=") for entry in text.split(",")]
    if not all(equals for _, equals, _ in entries):
        raise InputError(f"{key} cannot be {text!r}. Write it as name=value,name=value.")
    return [(name.strip(), value.strip()) for name, _, value in entries]


def _typed(text: str, default: Any) -> Any:
    """Text as TOML reads it, or as a list with commas, where the setting is not itself text."""
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text
    if isinstance(default, list) and not isinstance(value, list):
        return [part.strip() for part in text.split(",") if part.strip()]
    return text if isinstance(default, str | None) and not isinstance(value, str) else value
