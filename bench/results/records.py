"""The stored form of a measurement: per-image outcomes, with all that produced them."""

import base64
import zlib
from math import prod
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PlainSerializer, PlainValidator

from zoo.recipe import Epoch, Frozen, Recipe

FORMAT = 1
MAX_ARRAY_BYTES = 2**28
DTYPES = {"bool": "?", "int8": "i1", "int16": "<i2", "int32": "<i4"}
Protocol = Literal["pixel", "as-published"]


def _pack(array: NDArray[Any]) -> dict[str, Any]:
    dtype = "bool" if array.dtype == bool else np.min_scalar_type(-1 - int(array.max(initial=0))).name
    data = base64.b64encode(zlib.compress(array.astype(DTYPES[dtype]).tobytes(), 9)).decode()
    return {"dtype": dtype, "shape": list(array.shape), "zlib_base64": data}


def _unpack(packed: Any) -> NDArray[Any]:
    if isinstance(packed, np.ndarray):
        return packed
    try:
        dtype = np.dtype(DTYPES[packed["dtype"]])
        if not 0 < (size := prod(packed["shape"]) * dtype.itemsize) <= MAX_ARRAY_BYTES:
            raise ValueError(f"an array claims {size} bytes; the limit is {MAX_ARRAY_BYTES}")
        stream = zlib.decompressobj()
        data = stream.decompress(base64.b64decode(packed["zlib_base64"]), size + 1)
        if not stream.eof:
            raise ValueError("an array is cut short, or longer than it claims")
        return np.frombuffer(data, dtype).reshape(packed["shape"])
    except (KeyError, TypeError, zlib.error) as error:
        raise ValueError(f"an array is damaged: {error}") from error


#: The last axis always runs over the images.
Array = Annotated[NDArray[Any], PlainValidator(_unpack), PlainSerializer(_pack)]


class ModelInfo(Frozen):
    name: str
    family: str  # equal for the training seeds of one model
    id: str
    weights: str  # a hash of the weights that were measured
    epoch: int | None = None  # set for snapshots before the end of training


class DataInfo(Frozen):
    name: str
    version: str  # a hash of a user's images
    split: str
    start: int
    stop: int


class AttackInfo(Frozen):
    name: str
    version: str
    options: dict[str, Any]
    norm: str
    radii: list[float]
    seed: int
    protocol: Protocol


class Environment(Frozen):
    hardware: str
    precision: str  # of training and searching; verdicts are always float32
    versions: dict[str, str]


class CheckResult(Frozen):
    name: str
    passed: bool
    problem: str


class _Record(Frozen):
    format: Literal[1] = 1
    key: str
    model: ModelInfo
    environment: Environment
    command: str | None = None  # of `bench eval`; a suite's run holds its own


class TrainingRecord(_Record):
    kind: Literal["training"] = "training"
    recipe: Recipe
    log: list[Epoch]
    total_seconds: float  # with those of the models that it started from


class Measurement(_Record):
    data: DataInfo
    labels: Array
    clean: Array  # the model's predictions


class WhiteBoxRecord(Measurement):
    kind: Literal["white-box"] = "white-box"
    attack: AttackInfo
    variant: str  # how the attack differed from its standard form
    stand_in: str | None
    robust: Array  # radii x images: correct when clean, and unbroken up to that radius
    seconds: list[float]  # this and the passes are by radius
    forward_passes: list[int]
    backward_passes: list[int]
    checks: list[CheckResult]


class TransferRecord(Measurement):
    kind: Literal["transfer"] = "transfer"
    attack: AttackInfo
    targets: Array | None
    members_clean: Array  # members x images
    members_attacked: Array  # source x target x images: the target's predictions on the source's images


class BlackBoxRecord(Measurement):
    kind: Literal["black-box"] = "black-box"
    attack: AttackInfo
    source: ModelInfo
    source_clean: Array
    source_attacked: Array
    attacked: Array  # the model's predictions on the source's images


class CorruptionRecord(Measurement):
    kind: Literal["corruption"] = "corruption"
    origin: Literal["official", "regenerated"]
    corruptions: list[str]
    correct: Array  # corruptions x severities x images


Record = TrainingRecord | WhiteBoxRecord | TransferRecord | BlackBoxRecord | CorruptionRecord
AnyRecord = Annotated[Record, Field(discriminator="kind")]
