"""A sample in words, for the baselines that read text."""

from raysys.arrays import Array
from raysys.ctr.prompt import title_of, verdicts
from raysys.features.samples import Samples
from raysys.features.store import FeatureStore
from raysys.features.vocabulary import Vocabulary

TITLE_WORDS = 8


class Wording:
    def __init__(self, store: FeatureStore) -> None:
        self.store, constants = store, store.constants
        self._verdicts = verdicts(constants)
        self._items, self._users, self._context = map(
            _phrases, (constants.items, constants.users, constants.context)
        )

    def title(self, item: int) -> str:
        return " ".join(title_of(self.store, item).split()[:TITLE_WORDS])

    def fields(self, item: int) -> str:
        return _spelt(self._items, self.store.items.tokens[item])

    def item(self, samples: Samples, row: int) -> str:
        return f"{self.title(samples.item[row])}. {self.fields(samples.item[row])}"

    def user(self, samples: Samples, row: int) -> str:
        fields = _spelt(self._users, self.store.users.tokens[samples.user[row]])
        return f"{fields} {_spelt(self._context, samples.context[row])}".strip()

    def history(self, samples: Samples, row: int, length: int) -> str:
        """The latest first."""
        events, histories = (
            samples.neighbours[row, : min(length, self.store.constants.recent)],
            self.store.histories,
        )
        return ", ".join(
            f"{self.title(histories.item[event])}: {self._verdicts[histories.level[event]]}"
            for event in events[events >= 0]
        )


def _phrases(vocabulary: Vocabulary) -> list[tuple[str, str]]:
    """Each token's field and value. A number is spelt as the edge of its bin."""
    phrases = [("", "")]
    for field in vocabulary.fields:
        bins = [*(f"{edge:g}" for edge in field.edges), "highest"]
        phrases += [(field.column.name, value) for value in ["", *(field.values or bins)][: field.size]]
    return phrases


def _spelt(phrases: list[tuple[str, str]], tokens: Array) -> str:
    values: dict[str, list[str]] = {}
    for name, value in (phrases[token] for token in tokens):
        if value:
            values.setdefault(name, []).append(value)
    return " ".join(f"{name}: {', '.join(some)}." for name, some in values.items())
