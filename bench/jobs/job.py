"""What every job has."""

import platform
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from attacks.hardware import has_fast_bfloat16
from bench.results.records import Environment
from bench.results.store import Store
from zoo.storage import digest


@dataclass(frozen=True)
class Context:
    store: Store
    device: torch.device
    advance: Callable[[float], None] = lambda share: None  # told how much of the job is done


class Job(ABC):
    @abstractmethod
    def identity(self) -> Any:
        """All that can change the result, and nothing else."""

    @abstractmethod
    def label(self) -> str: ...

    @abstractmethod
    def run(self, context: Context) -> None: ...

    def needs(self) -> Sequence["Job"]:
        return ()

    def is_done(self, store: Store) -> bool:
        return store.has(self.key)

    def seconds(self, device: torch.device) -> float:
        """A rough estimate."""
        return 0.05

    @cached_property
    def key(self) -> str:
        return digest(type(self).__name__, self.identity())


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()


@cache
def environment(device: torch.device) -> Environment:
    threads = torch.get_num_threads()
    on_cpu = f"{_processor()}, {threads} thread{'s' * (threads > 1)}"
    return Environment(
        hardware=torch.cuda.get_device_name(device) if device.type == "cuda" else on_cpu,
        precision="bfloat16 where it is faster" if has_fast_bfloat16(device) else "float32",
        versions={
            "ensemble-bench": version("ensemble-bench"),
            "torch": torch.__version__,
            "python": platform.python_version(),
        },
    )
