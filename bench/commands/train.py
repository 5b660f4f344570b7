"""`bench train`"""

from pathlib import Path
from typing import Annotated

import typer

from bench.commands.shared import Assignments, Device, Out, Profile, exit_on, say


def train(
    method: Annotated[str, typer.Option(help="Such as lotos, trs+c1 or mine.py+lotos.")] = "orig",
    arch: Annotated[
        str | None, typer.Option(help="A name, file.py:factory, or one for each member joined by +.")
    ] = None,
    members: Annotated[int | None, typer.Option(min=1)] = None,
    dataset: Annotated[str | None, typer.Option(help="cifar10, cifar100, digits, an .npz file or a folder.")] = None,
    profile: Profile = "demo",
    assignments: Assignments = None,
    out: Out = Path(),
    device: Device = None,
) -> None:
    """Train one ensemble and print its id. The profile supplies what is left out."""
    from attacks.errors import InputError
    from attacks.hardware import pick_device
    from bench.jobs import executors, runner
    from bench.jobs.graph import Graph
    from bench.jobs.training import Train, TrainingLog, name_of
    from bench.plan import files
    from bench.plan.settings import EVALUATION_KEYS, Layers, plain_key, require_used
    from bench.results.store import Store
    from zoo import checkpoints
    from zoo.data import datasets
    from zoo.methods.catalog import owners

    given = {"method": method, "arch": arch, "members": members, "dataset": dataset}
    forced = {key: value for key, value in given.items() if value is not None}
    forced |= {plain_key(key): value for key, value in files.overrides(assignments or []).items()}  # type: ignore[misc]
    layers, store = Layers(files.profile(profile), {}, forced), Store(out.resolve() / "results" / profile.lower())
    recipe = layers.recipe()
    require_used(set(forced), owners(recipe))
    if unused := sorted(forced.keys() & EVALUATION_KEYS):
        raise InputError(f"{unused[0]} would change nothing: it is a setting of `bench run`, not of one training")
    graph = Graph.of([Train(recipe), TrainingLog(recipe)], store)
    if graph.pending:
        store.require_writable()
        datasets.fetch(recipe.data)
    exit_on(runner.run(graph, store, pick_device(device), layers.profile.threads, executors.inline), graph)

    path, header = checkpoints.locate(checkpoints.path_of(recipe))
    for number, epoch in enumerate(header.log, 1):
        losses = ", ".join(f"{name} {value:.3f}" for name, value in epoch.losses.items())
        accuracy = " ".join(f"{100 * value:.1f}" for value in epoch.accuracy)
        largest = max(max(norms) for norms in epoch.norms.values())
        say(
            f"epoch {number}: {losses}; training accuracy {accuracy}; largest norm {largest:.2f}; {epoch.seconds:.1f} s"
        )
    say(f"{name_of(recipe)} on {recipe.data.source.name}: {path}")
    print(recipe.key)
