"""Everything that decides a trained model, as typed data."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from zoo.storage import digest

# Raise this when a change to the trainer, clipping or an architecture can change trained weights.
TRAINER_VERSION = 1
MAX_EXTENT = 10**6
Extent = Annotated[int, Field(ge=1, le=MAX_EXTENT)]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", protected_namespaces=())


class Source(Frozen):
    """Something built in or from a user's file. Where the file lies is no part of its identity."""

    name: str
    version: str = ""  # for a user's file, a hash of its content
    location: str | None = Field(default=None, exclude=True)


class DataSpec(Frozen):
    source: Source
    validation: bool = False  # held-out training images take the test set's place
    shape: tuple[Extent, Extent, Extent]
    classes: Extent
    mean: tuple[float, ...]
    std: tuple[float, ...]


class Network(Frozen):
    archs: tuple[Source, ...]  # one per member
    batch_norm: bool
    logit_scale: float
    leak: float = 0  # the slope of the activation below zero

    @property
    def is_users(self) -> bool:
        return any(arch.version for arch in self.archs)

    @property
    def may_have_batch_norm(self) -> bool:
        return self.batch_norm or self.is_users


class Schedule(Frozen):
    epochs: int
    epoch_steps: int | None  # None: one pass over the training set
    batch_size: int
    optimiser: Literal["sgd", "adam"]
    lr: float
    weight_decay: float
    decay_at: tuple[int, ...] | None  # epochs from which the rate is a tenth; None: up, then linearly to 0
    augment: bool


class Clipping(Frozen):
    bound: float
    rule: Literal["exact", "released"]
    pairs: bool  # a convolution and its batch norm count as one operator


class Lotos(Frozen):
    mal: float
    k: int
    weight: float | None  # the paper's lambda; None: the authors' weight for each term
    layers: Literal["conv", "first", "all"]
    vectors: Literal["singular", "random"]


class Recipe(Frozen):
    data: DataSpec
    network: Network
    method: Source
    options: dict[str, Any]
    clipping: Clipping | None
    lotos: Lotos | None
    schedule: Schedule | None  # None: the model is assembled from its parents, not trained
    seed: int
    parents: tuple["Recipe", ...] = ()  # trained models that the method starts from
    trainer: int = TRAINER_VERSION

    @property
    def key(self) -> str:
        return digest(self.model_dump(mode="json"))

    @property
    def members(self) -> int:
        return len(self.network.archs)

    @property
    def lineage(self) -> list["Recipe"]:
        """The models that it starts from, then itself."""
        return [*(earlier for parent in self.parents for earlier in parent.lineage), self]

    @property
    def snapshots(self) -> list[int]:
        """The epochs whose weights are kept: four in the second half, as in the LOTOS paper's figures."""
        if self.schedule is None:
            return [0]
        return sorted({max(1, round(self.schedule.epochs * sixths / 6)) for sixths in (3, 4, 5, 6)})


class Epoch(Frozen):
    """One line of a training's log."""

    seconds: float
    losses: dict[str, float]
    accuracy: list[float]  # of each member, on up to 1,000 training images
    norms: dict[str, list[float]]  # by layer, then member
    cross_lengths: dict[str, list[list[float]]]  # by layer, then member, then the vector's owner
