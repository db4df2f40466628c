"""Select this process's device, query its capabilities, and tune the memory allocator."""

import ctypes
import os
import platform

import torch
from accelerate import PartialState

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # mallopt parameters, from glibc's malloc.h


def has_accelerator() -> bool:
    """Check for a GPU.

    Returns:
        Whether CUDA or Apple's MPS is available.
    """
    return torch.cuda.is_available() or torch.backends.mps.is_available()


def get_device() -> torch.device:
    """Get this process's device. Under a distributed launcher, this also initialises the process group.

    Returns:
        This process's GPU, or the CPU if there is none.
    """
    return PartialState(cpu=not has_accelerator()).device


def is_main_process() -> bool:
    """Check whether this is the process that writes results.

    Returns:
        True for rank 0, and for a process that is not distributed.
    """
    return PartialState(cpu=not has_accelerator()).is_main_process


def has_fast_bfloat16(device: torch.device) -> bool:
    """Check for hardware support of bfloat16.

    Args:
        device: The device.

    Returns:
        Whether it is a CUDA device or a CPU with native bfloat16 instructions.
    """
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities()
    return device.type == "cpu" and any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def tune_allocator() -> None:
    """Make glibc keep freed memory for reuse, and limit oneDNN's kernel caches, for the whole process.

    By default glibc returns each large tensor to the operating system, and the page faults of the next step's
    tensors can take longer than their arithmetic. This raises its trim and mmap thresholds to 1 GiB. It also
    sets the environment variables ONEDNN_PRIMITIVE_CACHE_CAPACITY and LRU_CACHE_CAPACITY to 64, unless they
    are already set.

    If the environment variable FAIRDIALOG_TUNE_ALLOCATOR is "0", this function does nothing.
    """
    if os.environ.get("FAIRDIALOG_TUNE_ALLOCATOR") == "0":
        return
    # By default oneDNN caches a kernel for each of its last 1024 shapes, which fragments gigabytes of heap.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "64")
    if platform.libc_ver()[0] == "glibc":
        for parameter in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, 2**30)
