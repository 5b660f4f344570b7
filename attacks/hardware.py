"""Devices, number formats and the global random state."""

import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from attacks.errors import InputError


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or the best one present."""
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"device '{name}' is not available here: use cpu, or leave it out") from error


def has_fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is far slower than float32, so only native support counts."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def _cudnn(**flags: bool) -> Iterator[None]:
    before = {name: getattr(torch.backends.cudnn, name) for name in flags}
    try:
        for name, value in flags.items():
            setattr(torch.backends.cudnn, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(torch.backends.cudnn, name, value)


@contextmanager
def matmul_precision(precision: str) -> Iterator[None]:
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(precision)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


@contextmanager
def true_float32(device: torch.device) -> Iterator[None]:
    """GPUs round float32 convolutions to 10 bits by default, which is not good enough for a verdict."""
    with _cudnn(allow_tf32=False), matmul_precision("highest"), torch.autocast(device.type, enabled=False):
        yield


@contextmanager
def repeatable_kernels() -> Iterator[None]:
    with _cudnn(deterministic=True, benchmark=False):
        yield


@contextmanager
def limited_threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def keep_freed_memory() -> None:
    """Once glibc has freed one block this large, it stops handing every step's tensors back to the system."""
    torch.empty(31 * 2**20, dtype=torch.uint8)


def derive_seed(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


def random_state(device: torch.device) -> object:
    """Something that changes whenever a global generator is drawn from."""
    on_device = torch.get_rng_state() if device.type == "cpu" else torch.get_device_module(device).get_rng_state(device)
    in_numpy = pickle.dumps(np.random.get_state())  # noqa: NPY002
    return torch.get_rng_state().tolist(), on_device.tolist(), random.getstate(), in_numpy


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators for code that draws from them, and put them back afterwards."""
    kind = torch.accelerator.current_accelerator(check_available=True)
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(range(torch.accelerator.device_count()), device_type=kind.type if kind else "cuda"):
            torch.manual_seed(seed)
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
