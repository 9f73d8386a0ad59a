"""What the rows of an expert's embeddings stand for, so that they can be found again on a longer log."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from raysys.arrays import Array
from raysys.features.store import Constants, Entities, FeatureStore


class Roster(BaseModel, frozen=True):
    constants: Constants
    items: list[str]
    users: list[str]
    """The ids that have a row of their own, from row 1 on."""
    until: int
    """The time of the last event that it was trained on."""

    @classmethod
    def of(cls, store: FeatureStore) -> Self:
        last = int(np.searchsorted(store.clock.position[:-1], store.constants.train_end)) - 1

        def owners(entities: Entities, names: list[str]) -> list[str]:
            return [names[row] for row in np.flatnonzero(entities.id)]

        return cls(
            constants=store.constants,
            items=owners(store.items, store.item_names["id"].to_pylist()),
            users=owners(store.users, store.user_names["id"].to_pylist()),
            until=int(store.clock.time[last]),
        )

    def rows_in(self, earlier: Roster) -> dict[str, Array]:
        """For each row of each table, the earlier row of the same thing, or else that of an unknown one."""

        def ids(names: list[str], before: list[str]) -> Array:
            row = {name: number for number, name in enumerate(before, 1)}
            return np.array([0, *(row.get(name, 0) for name in names)])

        now, then = self.constants, earlier.constants
        return {
            "item_id": ids(self.items, earlier.items),
            "user_id": ids(self.users, earlier.users),
            "item_fields.table": now.items.tokens_in(then.items),
            "user_fields.table": now.users.tokens_in(then.users),
            "context_fields.table": now.context.tokens_in(then.context),
        }
