"""The base of every component's settings."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from raysys.errors import InputError, suggestion


class Section(BaseModel):
    """One table of the settings file. Unknown keys are refused, and values never change."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """These settings, or an error that names the first wrong one."""
        if unknown := [key for key in values if key not in cls.model_fields]:
            raise InputError(
                f"{prefix}{unknown[0]} is not a setting. {suggestion(unknown[0], cls.model_fields)}"
            )
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            key = prefix + ".".join(map(str, first["loc"][:2]))
            given = "" if isinstance(first["input"], dict) else f" cannot be {first['input']!r}"
            raise InputError(
                f"The setting {key}{given}: {first['msg'].removeprefix('Value error, ')}."
            ) from None
