"""The commands that use a model: predict, recommend and explain."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from raysys.cli import options as o
from raysys.cli.output import plain, print_table
from raysys.errors import InputError

if TYPE_CHECKING:
    from raysys.ctr.predictor import Predictor
    from raysys.pipeline.batch import Batch, Job


def predict(
    run: o.RunPath,
    pairs: Annotated[
        str, Argument(metavar="PAIRS", help="Columns user and item; perhaps timestamp and context.")
    ],
    out: Annotated[str, Option(metavar="SCORES", help="A .csv, .tsv, .parquet or .jsonl file.")],
    scorer: o.Scorer = None,
    items: o.Items = None,
    users: o.Users = None,
    history: o.History = None,
    assignments: o.Assignments = None,
    address: o.Address = None,
) -> None:
    """Score pairs of a user and an item. --items and --users give the features of new ones."""
    from raysys.data.tables import write_table

    _check_output(out, run, pairs, items, users, history)
    table = _batch(_job(run, scorer, items, users, history), out, assignments, address).predict(pairs)
    write_table(table, out)
    print(f"Wrote {len(table):,} scores to {out}.")


def recommend(
    run: o.RunPath,
    user: Annotated[str | None, Option(help="Recommend for this user.")] = None,
    everyone: Annotated[bool, Option("--all", help="Recommend for every user; needs --out.")] = False,
    out: Annotated[str | None, Option(metavar="FILE", help="A .csv, .tsv, .parquet or .jsonl file.")] = None,
    k: Annotated[int, Option("-k", min=1, help="How many items for each user.")] = 10,
    scorer: o.Scorer = None,
    items: o.Items = None,
    users: o.Users = None,
    history: o.History = None,
    assignments: o.Assignments = None,
    address: o.Address = None,
) -> None:
    """The best items of the whole catalog that a user has not seen."""
    if everyone == (user is not None) or (everyone and out is None):
        raise InputError("Give either --user U, or --all with --out FILE.")
    from raysys.data.tables import write_table

    if out:
        _check_output(out, run, items, users, history)
    job = _job(run, scorer, items, users, history)
    if out:
        if user is not None:
            _predictor(job, user=user)
        write_table(_batch(job, out, assignments, address).recommend(k, user), out)
        print(f"Wrote the recommendations to {out}.")
    elif user is not None:
        best = _predictor(job, user=user).recommend(user, k, scorer)
        print_table(list(best.columns), best.itertuples(index=False))


def explain(
    run: o.RunPath,
    user: Annotated[str, Option(help="The user's id.")],
    item: Annotated[str, Option(help="The item's id.")],
    timestamp: o.Timestamp = None,
    items: o.Items = None,
    users: o.Users = None,
    history: o.History = None,
) -> None:
    """Show one pair's scores, its prompt, the retrieved items and the expert's attention."""
    found = _predictor(_job(run, None, items, users, history), user=user, item=item).explain(
        user, item, timestamp
    )
    print(plain(f"User {user}, item {item}" + (f": {found.title}" if found.title else "")))
    print(f"Score {found.score:.4f}; the expert alone gives {found.expert:.4f}.\n")
    print_table(list(found.neighbours.columns), found.neighbours.itertuples(index=False))
    if found.prompt:
        print(f"\nPrompt:\n{plain(found.prompt)}")


def _job(run: str, scorer: o.Scorer, *files: str | None) -> Job:
    """`files` are the items, the users and the history."""
    from raysys.ctr.folder import locate_model
    from raysys.data.tables import read_table

    model, tables = locate_model(run), [read_table(path) if path else None for path in files]
    from raysys.pipeline.batch import Job  # It imports torch, which a wrong path should not wait for.

    return Job(model, scorer, *tables)


def _batch(job: Job, out: str, assignments: list[str] | None, address: str | None) -> Batch:
    from raysys.pipeline.batch import Batch
    from raysys.pipeline.cluster import ray_log
    from raysys.pipeline.display import Display
    from raysys.pipeline.settings import Settings, parse_assignments

    overrides = parse_assignments(assignments or [])
    if fixed := [key for key in overrides if not key.startswith("ray.")]:
        raise InputError(f"{fixed[0]} cannot be set for a trained model. Only the ray section can.")
    settings = Settings.resolve(overrides={"ray.gpus": "auto"} | overrides).ray
    return Batch(job, address, settings, ray_log(out), Display())


def _predictor(job: Job, **ids: str) -> Predictor:
    """A mistyped id would otherwise pass for a new one in silence."""
    import pyarrow as pa

    from raysys.pipeline.display import Display

    predictor = job.predictor()
    lookups = {"user": predictor.store.user_rows, "item": predictor.store.item_rows}
    for role, name in ids.items():
        if not lookups[role](pa.array([name.strip()]))[0]:
            Display().say(f"The model has not seen {role} {name!r}, and treats it as new.")
    return predictor


def _check_output(out: str, run: str, *inputs: str | None) -> None:
    from raysys.data.tables import check_output
    from raysys.pipeline.results import PREDICTIONS
    from raysys.pipeline.run_folder import MARKER
    from raysys.storage import Place

    check_output(out)
    target, folder = Place.of(out), Place.of(run)
    if target in [Place.of(path) for path in inputs if path]:
        raise InputError(f"{out} is one of the inputs. Choose another --out.")
    if any(
        target.is_within(model) and (model / "model.json").exists() for model in (folder, folder / "model")
    ):
        raise InputError(f"{out} is inside the model folder. Choose another --out.")
    if (folder / MARKER).exists() and any(target.is_within(folder / own) for own in (PREDICTIONS, "stages")):
        raise InputError(f"{out} is one of the run's own files. Choose another --out.")
