"""How a cell is labelled, and the facts by which it is matched to a published number."""

from collections.abc import Collection
from typing import Any

from bench import labels
from bench.jobs.attack_plan import find_attack
from bench.plan.settings import MODIFIER_OF, Layers, Settings, owner_of
from zoo.methods.catalog import OBJECTIVES, Method, owners
from zoo.recipe import Recipe
from zoo.settings import CLIPPING_KEYS, LOTOS_KEYS, Training

# Settings that a user's own model still shares with the suite's, through its data and surrogates.
SHARED_WITH_USERS = ("dataset", "validation", "arch", "batch_norm")
STOOD_IN_FOR = ("dataset", "arch", "mal", "eps")


def describes_model(key: str) -> bool:
    return key.rpartition(".")[0] in OBJECTIVES or key == "lambda" or key in Training.model_fields


def _applies(key: str, recipe: Recipe) -> bool:
    return (key not in MODIFIER_OF and owner_of(key) not in OBJECTIVES) or owner_of(key) in owners(recipe)


def _value(settings: Settings, key: str) -> Any:
    owner, dot, option = key.rpartition(".")
    return settings.options.get(owner, {}).get(option) if dot else settings.model_dump(by_alias=True)[key]


def _label(key: str, asked: Settings, settled: Settings) -> str:
    if key == "surrogates":
        methods = [Method.parse(name) for name in settled.surrogates.split(" and ")]
        modifiers = (method.modifiers.replace("+c", "+C=") for method in methods)
        names = (labels.value_label(m.objective.source.name) + text for m, text in zip(methods, modifiers, strict=True))
        return " and ".join(name.removeprefix("Orig+") for name in names)
    if key == "attack":
        name = find_attack(settled.attack).name
        steps = find_attack(settled.attack).configured(settled.options.get(name, {})).options.get("steps")
        return labels.value_label(name) + (f"-{steps}" if name == "pgd" else "")
    label = labels.value_label(_value(settled, key))
    if key in STOOD_IN_FOR and _value(asked, key) != _value(settled, key):
        return f"{label} (for {labels.value_label(_value(asked, key))})"
    return label


def axes_of(
    layers: Layers, recipe: Recipe, own: Collection[str], varied: Collection[str], placed: Collection[str]
) -> dict[str, str]:
    """`own` settings are swept or set by this variant. Unless a table places them, they join the model's name."""
    asked, settled = layers.asked(), layers.settle()
    axes = {key: _label(key, asked, settled) if _applies(key, recipe) else "-" for key in varied if key != "method"}
    details = [
        key
        for key in axes
        if key in own and key not in placed and describes_model(key) and key not in SHARED_WITH_USERS
    ]
    named = [f"{key.rpartition('.')[2]}={axes[key]}" for key in details if axes[key] != "-" and key != "clip"]
    return {
        key: label
        for key, label in axes.items()
        if key in placed or key in SHARED_WITH_USERS or not describes_model(key)
    } | {
        "model": " ".join([labels.method_label(recipe), *named]),
        "objective": labels.value_label(recipe.method.name),
        "modifier": labels.modifier_label(recipe) or "alone",
    }


def user_axes(axes: dict[str, str], name: str) -> dict[str, str]:
    kept = {key: label if key in SHARED_WITH_USERS or not describes_model(key) else "-" for key, label in axes.items()}
    return kept | {"model": name, "objective": name, "modifier": "alone"}


def facts_of(layers: Layers, recipe: Recipe, varied: Collection[str]) -> dict[str, Any]:
    asked = layers.asked()
    modifier = "lotos" if recipe.lotos else f"c{recipe.clipping.bound:g}" if recipe.clipping else ""
    composite = next((r for r in (recipe, *recipe.parents) if r.method.name == "composite"), recipe)
    return asked.model_dump(include={"dataset", "arch", "batch_norm", "norm", "eps", "surrogates"}) | {
        "method": f"{recipe.method.name}+{modifier}".removesuffix("+").removeprefix("orig+"),
        "objective": recipe.method.name,
        "swept": {
            key: _value(asked, key) for key in varied if key not in ("method", "members", *LOTOS_KEYS, *CLIPPING_KEYS)
        },
        "members": recipe.members,
        "attack": find_attack(asked.attack).name,
        "train_eps": composite.options.get("eps"),
        "epochs": recipe.snapshots[-1],
        "clip": recipe.clipping and recipe.clipping.bound,
        **(recipe.lotos.model_dump(exclude={"weight"}) if recipe.lotos else {}),
    }


def stand_ins(layers: Layers) -> list[str]:
    asked, settled = layers.asked(), layers.settle()
    keys = STOOD_IN_FOR if layers.kind not in ("training", "corruption") else STOOD_IN_FOR[:-1]
    changed = [
        (key, _value(settled, key), _value(asked, key)) for key in keys if _value(asked, key) != _value(settled, key)
    ]
    prefixes = {"eps": f"{asked.norm} ", "mal": "mal "}
    return [
        f"{prefixes.get(key, '')}{labels.value_label(new)} for {labels.value_label(old)}" for key, new, old in changed
    ]
