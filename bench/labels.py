"""Names for people: of models, and of the values of settings."""

import re
from typing import Any

from bench.results.observations import radius_label
from zoo.recipe import Recipe
from zoo.storage import digest

NAMES = {
    **{"orig": "Orig", "trs": "TRS", "dverge": "DVERGE", "adv": "Adv", "adp": "ADP", "gal": "GAL"},
    **{"robust": "Robust", "composite": "Composite", "meta-composite": "Meta-composite"},
    **{"ensemble-adv": "Ensemble-adv", "cifar10": "CIFAR-10", "cifar100": "CIFAR-100", "dla": "DLA"},
    **{"pgd": "PGD", "apgd": "APGD", "fgsm": "FGSM", "mi-fgsm": "MI-FGSM", "cw": "CW", "square": "Square"},
    **{"mora": "MORA", "autoattack": "AutoAttack"},
}


def value_label(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return radius_label(value)
    return "+".join(NAMES.get(part) or re.sub(r"^resnet", "ResNet-", part) for part in str(value).split("+"))


def modifier_label(recipe: Recipe) -> str:
    bound = f"C={recipe.clipping.bound:g}" if recipe.clipping else ""
    return f"LOTOS {bound}".removesuffix(" C=1") if recipe.lotos else bound


def method_label(recipe: Recipe) -> str:
    objective, modifier = value_label(recipe.method.name), modifier_label(recipe)
    return modifier if modifier and recipe.method.name == "orig" else "+".join(filter(None, [objective, modifier]))


def model_name(recipe: Recipe, option_defaults: dict[str, Any]) -> str:
    """Such as `LOTOS mal=0.5, 3 x ResNet-18`."""
    changed = {key: value for key, value in recipe.options.items() if value != option_defaults.get(key)}
    if lotos := recipe.lotos:
        usual = {"k": 1, "weight": None, "layers": "conv", "vectors": "singular"}
        changed |= {key: value for key, value in lotos.model_dump().items() if value != usual.get(key)}
    if recipe.clipping and recipe.clipping.rule != "exact":
        changed["clip_rule"] = recipe.clipping.rule
    elif recipe.clipping and recipe.network.may_have_batch_norm and not recipe.clipping.pairs:
        changed["clip_pairs"] = False
    archs = [value_label(arch.name) for arch in recipe.network.archs]
    members = f"{len(archs)} x {archs[0]}" if len(set(archs)) == 1 else "+".join(archs)
    details = "".join(f" {key}={value_label(value)}" for key, value in changed.items())
    return f"{method_label(recipe)}{details}, {members}" + (", BN" if recipe.network.batch_norm else "")


def schedule_label(recipe: Recipe) -> str:
    """Empty for a model that is only assembled."""
    if (schedule := recipe.schedule) is None:
        return ""
    epochs = f"{schedule.epochs} epoch{'s' * (schedule.epochs > 1)}"
    steps = f" of {schedule.epoch_steps} steps" if schedule.epoch_steps else ""
    inner = f" with {recipe.options['steps']} attack steps" if "steps" in recipe.options else ""
    return f"{epochs}{steps} at batch {schedule.batch_size}{inner}"


def family(recipe: Recipe) -> str:
    """Equal for recipes that differ only in their seeds."""
    return digest(recipe.model_dump(mode="json", exclude={"seed", "parents"}), [family(p) for p in recipe.parents])
