"""Write docs/settings.md from the settings' classes. Usage: python -m docs.settings_page"""

import json
from itertools import groupby
from pathlib import Path
from typing import Literal, get_args, get_origin

from raysys.pipeline.settings import PRESETS, Settings, all_keys
from raysys.training.settings import LoopSettings

PAGE = Path(__file__).with_name("settings.md")
INTRODUCTION = """\
# Settings

Settings start from `--preset cpu|gpu|paper`. Then comes `--config FILE.toml`, then each
`--set section.key=value`. A run's `config.toml` holds them all, and works as a `--config`.

| preset | for |
|---|---|
| `cpu` | a laptop: SmolLM2-135M on a few hundred samples. Raise `llm.train_samples` to train it longer |
| `gpu` | one GPU of 24 GiB or more for each worker |
| `paper` | section 5.1.4 of the ELCoRec paper: Vicuna-13B in 8 bits, flat prompts, the paper's expert |

The tables give the `cpu` value, then any other preset's that differs. `python -m docs.settings_page`
writes this page.
"""


def row(key, field, presets):
    values = {}
    for name, value in presets.items():
        for part in key.split("."):
            value = value[part]
        values[name] = "unset" if value in (None, [], {}) else f"`{json.dumps(value).strip('"')}`"
    others = [f"{name}: {value}" for name, value in values.items() if value != values["cpu"]]
    kind = getattr(field.annotation, "__value__", field.annotation)
    choices = ", ".join(f"`{choice}`" for choice in get_args(kind)) if get_origin(kind) is Literal else ""
    # A section that overrides a default does not repeat its meaning.
    meaning = field.description or LoopSettings.model_fields[key.split(".")[1]].description
    meaning = meaning.replace("\n", " ")
    meaning += f" One of {choices}." if choices else ""
    return f"| `{key}` | {'<br>'.join([values['cpu'], *others])} | {meaning} |"


def page():
    presets = {name: Settings.resolve(name).model_dump() for name in PRESETS}
    lines = [INTRODUCTION.rstrip()]
    for section, keys in groupby(all_keys().items(), lambda entry: entry[0].rpartition(".")[0]):
        lines += ["", f"## {section or 'Top level'}", "", "| key | default | meaning |", "|---|---|---|"]
        lines += [row(key, field, presets) for key, field in keys]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
