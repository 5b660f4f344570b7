"""Finding the linear layers of an ensemble, and which of them play the same role in each member."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd

from attacks.errors import InputError
from attacks.models.anatomy import conv_norm_pairs, trace


@dataclass(frozen=True)
class Layer:
    member: int
    name: str
    module: nn.Conv2d | nn.Linear
    size: tuple[int, ...]  # of the input map; () for a dense layer
    follower: nn.BatchNorm2d | None  # the batch norm that reads its output
    norm: nn.BatchNorm2d | None  # the same, where the two count as one operator

    @property
    def input_space(self) -> Hashable:
        """Equal for layers that can be applied to one another's singular vectors in one product."""
        module, paired = self.module, self.norm is not None
        if isinstance(module, nn.Linear):
            return module.in_features, paired
        geometry = (module.stride, module.padding, module.padding_mode, module.dilation, module.groups)
        return module.weight.shape[1:], self.size, geometry, paired


#: Corresponding layers, one for each member; or one layer that has no counterparts.
Role = list[Layer]


def _layers(index: int, member: nn.Module, sample: Tensor, pair_norms: bool) -> list[Layer]:
    calls = trace(member, sample)
    pairs = conv_norm_pairs(calls)
    sizes = {call.name: tuple(call.input.shape[2:]) for call in calls}
    modules = dict(member.named_modules())
    layers = []
    for name in dict.fromkeys([*sizes, *modules]):
        module = modules[name]
        if isinstance(module, nn.Linear | nn.Conv2d) and isinstance(module.weight, nn.Parameter):
            dense, norm = isinstance(module, nn.Linear), modules.get(pairs.get(name, "-"))
            if module.weight.requires_grad and (dense or name in sizes):
                follower = norm if isinstance(norm, nn.BatchNorm2d) else None
                paired = follower if pair_norms and follower and follower.affine else None
                size = () if dense else sizes[name]
                layers.append(Layer(index, name.removeprefix("net."), module, size, follower, paired))
    return layers


def require_clippable(model: nn.Module) -> None:
    for name, module in model.named_modules():
        if isinstance(module, _ConvNd | nn.Linear):
            if not isinstance(module, nn.Conv2d | nn.Linear) or not isinstance(module.weight, nn.Parameter):
                raise InputError(f"{name} cannot be clipped: only Conv2d and Linear layers with plain weights can")


def find_roles(members: Sequence[nn.Module], sample: Tensor, pair_norms: bool) -> list[Role]:
    """In forward order. Members of different architectures share only their stems, if those match."""
    layers = [_layers(index, member, sample, pair_norms) for index, member in enumerate(members)]
    layouts = {tuple((layer.name, layer.module.weight.shape, layer.input_space) for layer in own) for own in layers}
    if len(layouts) == 1:
        return [list(role) for role in zip(*layers, strict=True)]
    stems = [own[0] for own in layers]
    if len({stem.input_space for stem in stems}) > 1:
        return [[layer] for own in layers for layer in own]
    return [stems, *([layer] for own in layers for layer in own[1:])]
