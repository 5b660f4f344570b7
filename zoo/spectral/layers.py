"""Finding the linear layers of an ensemble, and which of them play the same role in each member."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from attacks.errors import InputError
from attacks.models.anatomy import Call, conv_norm_pairs, trace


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


def _layers(index: int, member: nn.Module, calls: list[Call], pair_norms: bool) -> list[Layer]:
    pairs = conv_norm_pairs(calls)
    sizes: dict[str, tuple[int, ...]] = {}
    for call in calls:  # with zero padding, a layer that is used twice has its largest norm on the largest map
        size = tuple(call.input.shape[2:])
        sizes[call.name] = tuple(map(max, size, sizes.get(call.name, size)))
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


def require_clippable(member: nn.Module, sample: Tensor, pair_norms: bool) -> None:
    """Refuse a network of which some part would escape the bound."""
    calls = trace(member, sample)
    layers = _layers(0, member, calls, pair_norms)
    users = Counter(layer.module.weight for layer in layers)
    for name, weight in member.named_parameters():
        owner = member.get_submodule(name.rpartition(".")[0])
        # Biases, channel scales and position embeddings have a side of length 1.
        is_matrix = weight.ndim > 1 and ("weight" in name or min(weight.shape[:2]) > 1)
        if is_matrix and users[weight] != 1 and not isinstance(owner, nn.LayerNorm):
            raise InputError(
                f"{name.removeprefix('net.')} cannot be clipped: only the plain, trainable, unshared weights "
                "of Conv2d and Linear layers that the network calls can"
            )
    convolutions = [call for call in calls if isinstance(call.module, nn.Conv2d)]
    bounded_at = {layer.name: layer.size for layer in layers}
    for call in convolutions:
        name = call.name.removeprefix("net.")
        if call.module.padding_mode != "zeros" and call.input.shape[2:] != bounded_at[name]:
            raise InputError(f"{name} cannot be clipped, as it meets maps of several sizes: pad it with zeros")
    outputs, paired = {id(call.output) for call in convolutions}, {layer.norm for layer in layers}
    for call in calls if pair_norms else ():
        if isinstance(call.module, _BatchNorm) and id(call.input) in outputs:
            if member.get_submodule(call.name) not in paired:
                raise InputError(
                    f"{call.name.removeprefix('net.')} cannot be bounded with its convolution: use a plain "
                    "BatchNorm2d, call each of the two once, or set clip_pairs=false"
                )


def find_roles(members: Sequence[nn.Module], sample: Tensor, pair_norms: bool) -> list[Role]:
    """In forward order. Members of different architectures share only their stems, if those match."""
    layers = [_layers(index, member, trace(member, sample), pair_norms) for index, member in enumerate(members)]
    layouts = {tuple((layer.name, layer.module.weight.shape, layer.input_space) for layer in own) for own in layers}
    if len(layouts) == 1:
        return [list(role) for role in zip(*layers, strict=True)]
    stems = [own[0] for own in layers]
    if len({stem.input_space for stem in stems}) > 1:
        return [[layer] for own in layers for layer in own]
    return [stems, *([layer] for own in layers for layer in own[1:])]
