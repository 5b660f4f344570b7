"""`bench list`"""

from collections.abc import Iterator
from enum import StrEnum


class Listable(StrEnum):
    suites = "suites"
    methods = "methods"
    attacks = "attacks"
    archs = "archs"
    models = "models"


def list_names(what: Listable) -> None:
    """List suites, methods, attacks, architectures or trained models."""
    rows = list(_rows(what))
    width = max((len(name) for name, _ in rows), default=0)
    for name, description in rows:
        print(f"{name:{width}}  {description}".rstrip())


def _options(options: dict[str, object]) -> str:
    return " ".join(
        f"{name}={f'{value:.4g}' if isinstance(value, float) else value}" for name, value in options.items()
    )


def _rows(what: Listable) -> Iterator[tuple[str, str]]:
    if what is Listable.suites:
        from bench.plan import files

        for name in files.SUITES:
            yield name, files.suite(files.suite_path(name)).title
    elif what is Listable.methods:
        from zoo.methods import catalog as methods

        for name in methods.OBJECTIVES:
            objective = methods.find(name)
            yield name, f"{'[+c1 | +lotos]' if objective.traits.composes else '':14}  {_options(objective.resolve({}))}"
        yield from (("c1", "orig+c1; any bound works, as in c0.8"), ("lotos", "orig+lotos"))
    elif what is Listable.attacks:
        from attacks.catalog import ATTACKS

        for name, attack in ATTACKS.items():
            yield name, f"{' '.join(attack.norms):10}  {_options(dict(attack.configured({}).options))}"
        yield "torchattacks:NAME", "any attack of that library"
    elif what is Listable.archs:
        from zoo.archs.catalog import ARCHS
        from zoo.archs.parts import Style

        for name, build in ARCHS.items():
            yield name, f"{sum(p.numel() for p in build(Style()).parameters()):,} parameters without batch norm"
    else:
        from bench.jobs.training import name_of
        from zoo.checkpoints import stored

        for path, header in stored():
            recipe = header.recipe
            yield (
                path.parent.name,
                f"{name_of(recipe)}; {recipe.data.source.name}, seed {recipe.seed}, {len(header.log)} epochs",
            )
