"""Reading logits and gradients out of a model, past whatever hides them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from attacks.losses import gap, margin
from attacks.models.anatomy import Anatomy
from attacks.models.copies import are_probabilities, class_scores, clone, intercept, log_of

# Softmax underflows once logits lie about 100 apart; models above this gap are cooled to the next.
HOT_GAP, COOLED_GAP = 50.0, 10.0


class Outputs(NamedTuple):
    decision: Tensor  # images x classes: what the model returns
    scores: Tensor  # images x classes: logits to climb
    members: Tensor  # images x members x classes; a single model is its own member

    def first(self, count: int) -> "Outputs":
        return Outputs(*(tensor[:count] for tensor in self))


@dataclass(frozen=True)
class Tap:
    """Where logits can be read, and what turns the values there into logits."""

    name: str
    takes_log: bool = False
    scale: float = 1.0

    def logits(self, values: Tensor) -> Tensor:
        return (log_of(values) if self.takes_log else values) * self.scale


@dataclass(frozen=True)
class Reading:
    members: tuple[Tap, ...]
    output: Tap | None = None  # None: the members' mean probability stands in for the output
    bridges: tuple[str, ...] = ()  # layers whose gradient is handed straight to the image
    combine: Literal["softmax", "logits", "voting"] = "softmax"
    differentiable: bool = True


class Reader(nn.Module):
    """Runs `model`, which it takes over, and collects the outputs that `reading` names."""

    def __init__(self, model: nn.Module, reading: Reading) -> None:
        super().__init__()
        self.model, self.reading = model, reading
        self.seen: dict[str, Tensor] = {}
        for name in {tap.name for tap in reading.members}:
            intercept(model.get_submodule(name), partial(self._note, name))
        for name in reading.bridges:
            intercept(model.get_submodule(name), self._bridge)

    def _note(self, name: str, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        output = forward(*args, **kwargs)
        self.seen[name] = class_scores(output).to(torch.float32, copy=True)
        return output

    def _bridge(self, forward: Callable[[Tensor], Tensor], received: Tensor) -> Tensor:
        images = self.seen["images"]
        torch.set_grad_enabled(images.requires_grad)  # the model may have switched it off
        return forward(received.detach() + (images - images.detach()).reshape_as(received).to(received))

    def forward(self, images: Tensor) -> Outputs:
        self.seen = {"images": images}
        with torch.set_grad_enabled(torch.is_grad_enabled()):
            decision = self.model(images.detach() if self.reading.bridges else images)
        seen, self.seen = self.seen, {}
        members = torch.stack([tap.logits(seen[tap.name]) for tap in self.reading.members], 1)
        if self.reading.output:
            return Outputs(decision, self.reading.output.logits(decision), members)
        pooled = members[:, 0] if members.shape[1] == 1 else members.log_softmax(2).logsumexp(1)
        return Outputs(decision, pooled, members)


def lead_gradient(scores: Tensor, source: Tensor) -> Tensor:
    """The gradient of each image's top-two margin; zeros if there is none."""
    if not (scores.requires_grad and source.requires_grad):
        return torch.zeros_like(source)
    lead = margin(scores, scores.argmax(-1)).sum()
    return torch.autograd.grad(lead, source, retain_graph=True, materialize_grads=True)[0]


def is_usable(gradient: Tensor) -> Tensor:
    rows = gradient.flatten(1)
    return rows.isfinite().all(1) & rows.ne(0).any(1)


def _is_rescaled(values: Tensor, logits: Tensor) -> bool:
    centred = [(t - t.mean(1, keepdim=True)).flatten() for t in (values, logits)]
    return bool(torch.cosine_similarity(centred[0], centred[1], 0, 1e-20) > 1 - 1e-5)


def _keeps_order(values: Tensor, logits: Tensor) -> bool:
    ordered = values.gather(1, logits.argsort(1))
    return bool((ordered[:, 1:] >= ordered[:, :-1] - 1e-6).all())


def _tap(name: str, values: Tensor) -> Tap:
    tap = Tap(name, are_probabilities(values))
    typical = float(gap(tap.logits(values)).median())
    return replace(tap, scale=COOLED_GAP / typical) if typical > HOT_GAP else tap


def _reach(model: nn.Module, reading: Reading, images: Tensor) -> float:
    """The share of images and members with a usable gradient; -1 where asking for one fails."""
    try:
        members = Reader(clone(model), reading)(images).members
        gradients = torch.cat([lead_gradient(member, images) for member in members.unbind(1)])
    except RuntimeError:  # such as a detour through NumPy
        return -1
    return float(is_usable(gradients).float().mean()) if members.requires_grad else -1


@torch.enable_grad()
def plan_reading(model: nn.Module, anatomy: Anatomy, sample: Tensor) -> Reading:
    images = sample.clone().requires_grad_()
    parts = anatomy.parts
    heads = Reading(tuple(Tap(part.head or part.name) for part in parts))
    if (reach := _reach(model, heads, images)) < 1:
        bridged = replace(heads, bridges=tuple(name for part in parts for name in part.entries))
        if bridged.bridges and _reach(model, bridged, images) > reach:
            heads = bridged
        elif reach < 0:
            heads, images = replace(heads, differentiable=False), sample

    both = replace(heads, members=heads.members + tuple(Tap(part.name) for part in parts))
    outputs = Reader(clone(model), both)(images)
    taps = []
    for index, part in enumerate(parts):
        logits, values = outputs.members[:, index], outputs.members[:, len(parts) + index]
        # Softmax, tanh, clamping and one-hot coding keep the order of the logits and lose their slope.
        sloped = _is_rescaled(values, logits) and is_usable(lead_gradient(values, images)).any()
        squashed = part.head and not sloped and _keeps_order(values, logits)
        taps.append(_tap(part.head, logits) if part.head and squashed else _tap(part.name, values))
    reading = replace(heads, members=tuple(taps))
    if len(parts) == 1:
        return reading

    output = _tap("", outputs.decision)
    scores = output.logits(outputs.decision)
    if not is_usable(lead_gradient(scores, images)).all():
        return replace(reading, combine="voting")
    averages_logits = _is_rescaled(scores, outputs.members[:, len(parts) :].mean(1))
    return replace(reading, output=output, combine="logits" if averages_logits else "softmax")
