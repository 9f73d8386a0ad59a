"""The command that fills a table."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from raysys.cli import options as o
from raysys.cli.output import plain, print_table
from raysys.errors import InputError, warn

if TYPE_CHECKING:
    import pyarrow as pa

    from raysys.data.tables import Sheet
    from raysys.impute.filler import Filler, Fills
    from raysys.impute.markers import Blanked


def impute(
    source: Annotated[str, Argument(metavar="TABLE", help="CSV, TSV, Parquet or JSON Lines.")],
    out: Annotated[str, Option(metavar="FILLED", help="A .csv, .tsv, .parquet or .jsonl file.")],
    method: Annotated[
        str | None,
        Option(
            metavar="NAME", help="auto (the default), llm, or a classical one such as mean, knn or trees."
        ),
    ] = None,
    confidence: Annotated[
        str | None, Option(metavar="FILE", help="List each fill and its confidence here.")
    ] = None,
    save: Annotated[str | None, Option(metavar="IMPUTER", help="Keep the imputer in this folder.")] = None,
    load: Annotated[str | None, Option(metavar="IMPUTER", help="Use a saved imputer.")] = None,
    missing: Annotated[
        str | None, Option(metavar="TEXT,...", help="What means missing, in place of the detection.")
    ] = None,
    kinds: Annotated[
        str | None, Option(metavar="COLUMN=KIND,...", help="category, number, date, multi or text.")
    ] = None,
    names: o.Names = None,
    preset: o.Preset = "cpu",
    config: o.Config = None,
    assignments: o.Assignments = None,
    address: o.Address = None,
) -> None:
    """Fill the missing cells of a table, and change nothing else."""
    from raysys.data.tables import read_sheet, write_table
    from raysys.pipeline.settings import Settings, parse_assignments

    given = {"impute.method": method, "impute.missing": missing, "impute.kinds": kinds, "data.names": names}
    overrides = {key: value for key, value in given.items() if value} | parse_assignments(assignments or [])
    settings = Settings.resolve(preset, config, overrides)
    if load and (save or any(key.startswith("impute.") and key != "impute.missing" for key in overrides)):
        raise InputError(
            "--load uses an imputer as it was saved. Leave out --save, --method, --kinds and impute settings."
        )
    _check_outputs(source, [out, *filter(None, [confidence])], save or load)
    sheet = read_sheet(source, settings.data, verbatim=True)

    from raysys.impute.filler import holes_in
    from raysys.impute.folder import check_target, load_filler, save_filler
    from raysys.impute.markers import blank_markers
    from raysys.pipeline.cluster import Cluster, ray_log
    from raysys.pipeline.display import Display
    from raysys.pipeline.imputing import Imputing
    from raysys.storage import Place

    if save:
        check_target(save)
    known = load_filler(load) if load else None
    markers = settings.impute.missing or (known.settings.missing if known else [])
    blanked = blank_markers(sheet.table, markers, known.fields if known else [])
    if known:
        _check_columns(source, sheet.table, known)
    gappy = [place for place, column in enumerate(blanked.table.columns) if len(holes_in(column))]
    display = Display()
    with (
        TemporaryDirectory(prefix="raysys-") as scratch,
        display.stage("impute"),
        Cluster(address, settings.ray, ray_log(out), display) as cluster,
    ):
        imputing = Imputing(cluster, Place.of(out).parent)
        folder = Place.of(load).fetch() if load else Path(scratch, "imputer")
        if not load:
            imputing.fit(blanked.table, settings.impute, settings.seed, None if save else gappy, folder)
        filler, fills = known or load_filler(folder), imputing.fills(folder, blanked.table)
        if save:
            save_filler(filler, save)
    if confidence:
        write_table(_listed(sheet.table, fills), confidence)
    _write(sheet, fills, out)
    _report(filler, blanked, fills, sheet.findings.notes)
    print(f"Wrote {out} with {sum(len(found.rows) for found in fills.values()):,} cells filled.")


def _check_outputs(source: str, outputs: list[str], imputer: str | None) -> None:
    from raysys.data.sources import parts
    from raysys.data.tables import check_output
    from raysys.storage import Place

    linked = [] if Place.of(source).remote else [file.path for file in parts(source)]
    taken = [Place.of(path) for path in (source, *linked, imputer) if path]
    for path in outputs:
        check_output(path)
        if any(map(Place.of(path).is_within, taken)):
            raise InputError(
                f"{path} would overwrite the table, the imputer or another output. Name another file."
            )
        taken.append(Place.of(path))


def _check_columns(source: str, table: pa.Table, filler: Filler) -> None:
    from raysys.impute.parsing import find_column, unique_names

    absent = [field.name for field in filler.fields if find_column(unique_names(table), field) is None]
    if len(absent) == len(filler.fields):
        raise InputError(f"{source} has none of the imputer's columns, which are {', '.join(absent)}.")
    if absent:
        warn(f"There is no column {' or '.join(absent)} in {source}, so the imputer does without.")


def _write(sheet: Sheet, fills: dict[int, Fills], out: str) -> None:
    from raysys.data.tables import check_output, write_table
    from raysys.impute.filler import filled, fills_by_row
    from raysys.storage import Place

    if sheet.records and check_output(out) == ".jsonl":
        with Place.of(out).published() as draft, draft.open("w", encoding="utf-8") as file:
            file.writelines(sheet.records.lines(fills_by_row(fills)))
    else:
        write_table(filled(sheet.table, fills), out, sheet.findings)


def _listed(table: pa.Table, fills: dict[int, Fills]) -> pa.Table:
    import pyarrow as pa

    rows = [
        (int(row) + 1, place, str(value), round(float(sure), 4))
        for place, found in fills.items()
        for row, value, sure in zip(found.rows, found.values.to_pylist(), found.confidence, strict=True)
    ]
    names = table.column_names
    schema = pa.schema(
        {"row": pa.int64(), "column": pa.string(), "value": pa.string(), "confidence": pa.float64()}
    )
    cells = [(row, names[place], value, sure) for row, place, value, sure in sorted(rows)]
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in cells], schema)


def _report(filler: Filler, blanked: Blanked, fills: dict[int, Fills], notes: list[str]) -> None:
    from raysys.impute.filler import holes_in
    from raysys.impute.parsing import find_column, unique_names
    from raysys.impute.summary import summarise

    names, summary = unique_names(blanked.table), summarise(filler).drop(columns="column")
    facts = {
        find_column(names, field): row for field, row in zip(filler.fields, summary.to_numpy(), strict=True)
    }
    holes = [len(holes_in(column)) for column in blanked.table.columns]
    rows = [[name, f"{holes[place]:,}", *facts.get(place, [])] for place, name in enumerate(names)]
    print_table(["column", "holes", "kind", "method", "measure", "held-out error", "the mean's"], rows)
    read = [f"{text or 'blank'} ({count:,})" for text, count in blanked.markers.most_common()]
    notes = [*notes, f"Read as missing: {', '.join(['empty cells', *read])}."]
    notes += [
        f"Kept {', '.join(kept)} in {name} as real; --missing changes that."
        for name, kept in blanked.kept.items()
    ]
    if left := [name for place, name in enumerate(names) if holes[place] and place not in fills]:
        notes.append(f"Left as they were, with no readable value to learn from: {', '.join(left)}.")
    print(plain("\n".join(["", *notes])))
