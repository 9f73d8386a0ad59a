"""Small folders that travel through Ray, so that no worker needs another machine's disk."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from raysys.files import files_in

type Bundle = dict[str, bytes]


def packed(folder: Path) -> Bundle:
    return {name: path.read_bytes() for name, path in files_in(folder).items()}


def written_by(work: Callable[[Path], object]) -> Bundle:
    with TemporaryDirectory(prefix="raysys-") as folder:
        work(Path(folder))
        return packed(Path(folder))


def unpack(bundle: Bundle, folder: Path) -> None:
    for name, content in bundle.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
