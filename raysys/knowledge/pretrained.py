"""Finding and loading a pretrained model: a hub id at a fixed revision, or a folder."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from logging import getLogger
from pathlib import Path
from typing import Any, Self
from unittest.mock import patch

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import HFValidationError
from pydantic import BaseModel

from raysys.errors import InputError
from raysys.files import content_digest, digest, files_in
from raysys.storage import Place

_PORTABLE = {".json", ".safetensors", ".txt", ".model", ".jinja"}


class Pretrained(BaseModel, frozen=True):
    name: str
    revision: str | None
    """None for a folder."""

    @classmethod
    def find(cls, name: str, revision: str | None, setting: str) -> Self:
        """Pin a model down. A cached one needs no network."""
        if (folder := Place.of(name).fetch()).is_dir():
            if not (folder / "config.json").is_file() or not any(folder.glob("*.safetensors")):
                raise InputError(
                    f"{setting}: {folder} needs a config.json and weights in safetensors, as "
                    "save_pretrained writes them."
                )
            return cls(name=os.fspath(Place.of(name)), revision=None)
        with _explained(
            f"{setting}: {name} is neither a folder nor a model that the Hugging Face hub gives out"
        ):
            config = try_to_load_from_cache(name, "config.json", revision=revision)
            if not isinstance(config, str):
                config = hf_hub_download(name, "config.json", revision=revision)
        return cls(name=name, revision=Path(config).parent.name)

    @property
    def source(self) -> str:
        """What Transformers loads."""
        return self.name if self.revision else str(Place.of(self.name).fetch())

    def fingerprint(self) -> str:
        if self.revision:
            return f"{self.name}@{self.revision}"
        return digest({path.name: content_digest(path) for path in self._files()})

    def copied_into(self, folder: Path, name: str) -> Self:
        """Copy a local model to `folder / name`, and refer to it relative to `folder`."""
        if self.revision:
            return self
        (folder / name).mkdir()
        for path in self._files():
            shutil.copyfile(path, folder / name / path.name)
        return type(self)(name=name, revision=None)

    def within(self, folder: Path) -> Self:
        if self.revision or Place(self.name).remote:
            return self
        return type(self)(name=str(folder / self.name), revision=None)

    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        with _explained(f"The tokenizer of {self.name} does not load"):
            return AutoTokenizer.from_pretrained(self.source, revision=self.revision, trust_remote_code=False)

    def model(self, kind: Any, device: Any, dtype: Any, bits: int) -> Any:
        """Load through the Transformers class `kind`, quantised by bitsandbytes if `bits` is 4 or 8."""
        from transformers import BitsAndBytesConfig
        from transformers.utils import logging

        logging.disable_progress_bar()
        # On a GPU, Transformers would fetch and run unpinned kernels from the hub, and fail without it.
        options = {"dtype": dtype, "device_map": {"": device}, "use_kernels": False}
        if bits:
            import_bitsandbytes()
            options["quantization_config"] = BitsAndBytesConfig(
                load_in_8bit=bits == 8,
                load_in_4bit=bits == 4,
                # Outliers are picked across the batch, so with them a score would depend on the other rows.
                llm_int8_threshold=0.0,
                bnb_4bit_quant_type="nf4",
                bnb_4bit_compute_dtype=dtype,
            )
        with _explained(f"The model {self.name} does not load"):
            model = kind.from_pretrained(
                self.source, revision=self.revision, trust_remote_code=False, **options
            )
        return model.eval()

    def _files(self) -> list[Path]:
        found = files_in(Path(self.source)).items()
        return [path for name, path in found if "/" not in name and path.suffix in _PORTABLE]


@cache
def import_bitsandbytes() -> None:
    """Import it before peft does: on some CPUs it would fetch and run an unpinned kernel from the hub."""
    with (
        patch("kernels.get_kernel", side_effect=RuntimeError),
        patch.object(getLogger("bitsandbytes.backends.cpu.ops"), "disabled", True),
    ):
        import bitsandbytes  # noqa: F401


@contextmanager
def _explained(problem: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, HFValidationError) as error:
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise InputError(f"{problem} ({cause}). Check its name, and the network or HF_TOKEN.") from error
