"""One optimiser step of any method. Nothing in it reads a value back from the device."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor

from attacks import options as keyword_options
from attacks.errors import InputError
from attacks.hardware import has_fast_bfloat16
from attacks.models.ensemble import Ensemble
from zoo.data.augment import TrainingSet
from zoo.methods import catalog
from zoo.methods.interface import Batch, Terms
from zoo.recipe import Recipe
from zoo.spectral.control import SpectralControl
from zoo.spectral.layers import require_clippable
from zoo.streams import beside
from zoo.training.second_order import SecondOrder

# On smaller images a processor spends more on converting to bfloat16 than it saves.
WORTH_BFLOAT16 = 16 * 16


class Step:
    """Reads `rows` and `lr`, which stay in place so that a captured step sees their new values."""

    def __init__(self, recipe: Recipe, model: Ensemble, parents: Sequence[Ensemble], data: TrainingSet) -> None:
        assert recipe.schedule is not None
        self.recipe, self.schedule, self.data, self.model = recipe, recipe.schedule, data, model
        self.objective = catalog.objective_of(recipe)
        self.device = device = data.labels.device
        self.bfloat16 = has_fast_bfloat16(device) and (
            device.type != "cpu" or data.height * data.width >= WORTH_BFLOAT16
        )
        self.rows = torch.zeros(min(self.schedule.batch_size, len(data)), dtype=torch.long, device=device)
        self.lr, self.epoch = torch.zeros((), device=device), 0
        self.totals: Terms = {}

        self.ours = not recipe.network.is_users
        self.runs_users_code = not self.ours or recipe.method.location is not None
        self.members = list(model.to(device).eval().members)
        self.parents = [] if self.objective.build else [p.to(device).requires_grad_(False).eval() for p in parents]
        sample = self._draw(self.rows[:2])[0]
        if recipe.clipping and not self.ours:
            for member in self.members:
                require_clippable(member, sample, recipe.clipping.pairs)
        self.spectral = SpectralControl(self.members, sample, recipe)
        self._keep_contiguous()  # only now, as its copies would hide which batch norm follows which convolution
        self.optimiser = self._optimiser([p for p in model.parameters() if p.requires_grad])
        self.optimiser.param_groups[0]["lr"] = self.lr
        model.train()

    def _keep_contiguous(self) -> None:
        """A user's network may call `.view` on its features, and a user's loss on input gradients."""
        for module in () if self.ours else self.model.modules():
            if isinstance(module, torch.nn.Conv2d):
                module.register_forward_hook(lambda _module, _given, output: output.contiguous())
        for member in self.members if self.recipe.method.location else ():
            member.register_forward_pre_hook(lambda _module, given: given[0].flatten().view_as(given[0]))

    def _optimiser(self, parameters: list[torch.nn.Parameter]) -> torch.optim.Optimizer:
        """With its state in place from the start, so that resuming is a plain copy."""
        optimiser: torch.optim.Optimizer
        decay = self.schedule.weight_decay
        if self.schedule.optimiser == "sgd":
            optimiser = torch.optim.SGD(parameters, momentum=0.9, weight_decay=decay, fused=True)
            optimiser.state.update({p: {"momentum_buffer": torch.zeros_like(p)} for p in parameters})
            return optimiser
        capturable = self.device.type == "cuda"
        optimiser = torch.optim.Adam(parameters, weight_decay=decay, fused=True, capturable=capturable)
        for p in parameters:
            optimiser.state[p] = {
                "step": p.new_zeros(()),
                "exp_avg": torch.zeros_like(p),
                "exp_avg_sq": torch.zeros_like(p),
            }
        return optimiser

    def state(self) -> dict[str, Tensor]:
        """All that a step changes."""
        moments = {
            f"optimiser.{index}.{name}": tensor
            for index, state in enumerate(self.optimiser.state.values())
            for name, tensor in state.items()
        }
        return self.model.state_dict() | moments | self.spectral.state()

    def _draw(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        images, labels = self.data.batch(rows)
        return images.clone(memory_format=torch.contiguous_format) if self.runs_users_code else images, labels

    def _terms(self) -> Terms:
        batch = Batch(
            *self._draw(self.rows),
            self.epoch,
            self.schedule.epochs,
            self.recipe.seed,
            lambda: self._draw(torch.randint_like(self.rows, len(self.data))),
            self.parents,
        )
        assert self.objective.loss is not None
        own_derivatives = self.objective.traits.second_order and self.ours and self.device.type == "cpu"
        with (
            torch.autocast(self.device.type, torch.bfloat16) if self.bfloat16 else torch.enable_grad(),
            SecondOrder() if own_derivatives else nullcontext(),
        ):
            result = keyword_options.call(self.objective.loss, self.recipe.options, self.members, batch)
        terms = result if isinstance(result, dict) else {"loss": result}
        if not all(isinstance(term, Tensor) and term.ndim == 0 for term in terms.values()):
            raise InputError(f"the loss of {self.recipe.method.name} must be a scalar tensor, or a dict of them")
        return terms

    def __call__(self) -> None:
        gains = self.spectral.gains()  # before the forward pass moves batch norm's statistics
        join = beside(self.device, lambda: self.spectral.corrections(gains))
        self.optimiser.zero_grad()
        terms = self._terms()
        torch.stack([term.float() for term in terms.values()]).sum().backward()
        corrections = join()
        corrections.add_gradients()
        self.optimiser.step()
        corrections.deflate()
        if corrections.penalties:
            terms["lotos"] = torch.stack(corrections.penalties).sum()
        for name, term in terms.items():
            if name not in self.totals:
                self.totals[name] = torch.zeros((), device=self.device)
            self.totals[name] += term.detach()
