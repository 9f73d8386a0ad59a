"""What to serve: the options of `raysys serve`, and the `args` of a Serve config."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import PositiveFloat

from raysys.errors import InputError
from raysys.section import Section


class Arguments(Section):
    run: str | None = None
    imputer: str | None = None
    timeout: PositiveFloat = 30.0

    @classmethod
    def checked(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        arguments = super().checked(
            {key: value for key, value in values.items() if value is not None}, prefix
        )
        if not (arguments.run or arguments.imputer):
            raise InputError("There is nothing to serve. Give a run, an imputer or both.")
        return arguments
