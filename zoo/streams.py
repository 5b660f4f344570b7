"""Keeping a GPU busy: work beside the main stream, and steps replayed as CUDA graphs."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeVar

import torch
from torch import Tensor

T = TypeVar("T")


@cache
def _stream(device: torch.device, lane: str) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def beside(device: torch.device, work: Callable[[], T], lane: str = "spectral") -> Callable[[], T]:
    """Start `work` beside whatever follows. The returned function waits for its result."""
    if device.type != "cuda":
        result = work()
        return lambda: result
    side = _stream(device, lane)
    side.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.stream(side):
        result = work()

    def join() -> T:
        torch.cuda.current_stream(device).wait_stream(side)
        return result

    return join


def captured(
    device: torch.device, step: Callable[[], None], state: Callable[[], Iterable[Tensor]]
) -> Callable[[], None]:
    """`step` as one launch. The warm-up that capturing needs leaves `state` as it was."""
    saved = [tensor.clone() for tensor in state()]
    beside(device, step, "capture")()
    graph = torch.cuda.CUDAGraph()
    # Thread-local, since checkpoints are being written in the background.
    with torch.cuda.graph(graph, stream=_stream(device, "capture"), capture_error_mode="thread_local"):
        step()
    for tensor, before in zip(state(), saved, strict=True):
        tensor.copy_(before)
    return graph.replay
