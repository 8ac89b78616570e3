"""Initialisation, the current device and the devices' properties."""

import functools
import re
import uuid
from typing import Any

import torch

from ghostgpu import _core
from ghostgpu._bindings import bridge, memory, registry
from ghostgpu._bindings.registry import TORCH_VERSION, binds, unobserved
from ghostgpu._text import say

# What a CPU build of PyTorch claims to have been compiled for.
_CUDA_VERSION = "12.8"
_BUILT_FOR = getattr(torch._C, "_cuda_getArchFlags", str)() or ""


def _warn_of_missing_kernels() -> None:
    built = [(kind, int(number)) for kind, number in re.findall(r"(sm|compute)_(\d+)", _BUILT_FOR)]
    cards = {card.name: card for card in map(_CudaDeviceProperties, range(_core.device_count()))}
    for name, card in cards.items() if built else ():
        own = 10 * card.major + card.minor
        if not any(n <= own and (kind == "compute" or n // 10 == card.major) for kind, n in built):
            say(
                f"PyTorch {torch.__version__} has no kernels for the {name}, which is sm_{own}. "
                "A real one needs another build of PyTorch. Going on as if it had them."
            )


@binds("_cuda_init")
def _initialise() -> None:
    memory.read_settings(is_final=True)
    _core.start_cache(TORCH_VERSION)
    _warn_of_missing_kernels()
    bridge.call("start")
    with unobserved():
        generators = [torch.ops.ghostgpu.default_generator(i) for i in range(_core.device_count())]
    registry.patch(
        torch.cuda, default_generators=tuple(generators), _cached_device_count=len(generators)
    )


@binds("_cuda_isInBadFork")
def _is_in_bad_fork() -> bool:
    return _core.is_forked()


@binds("_cuda_setDevice")
def _set_device(device: int) -> None:
    torch.cuda.init()
    _core.exchange_device(device)
    _core.memory_info(device)  # since CUDA 12, this makes the device's context


@binds("_cuda_exchangeDevice")
def _exchange_device(device: int) -> int:
    if device >= 0:
        torch.cuda.init()
    return _core.exchange_device(device)


@binds("_cuda_maybeExchangeDevice")
def _maybe_exchange_device(device: int) -> int:
    """torch._dynamo tells the two apart by identity."""
    return _exchange_device(device)


binds("_cuda_getDeviceCount")(_core.device_count)
binds("_cuda_getDevice")(_core.get_device)
binds("_cuda_hasPrimaryContext")(_core.has_context)
binds("_cuda_synchronize")(_core.synchronize)


@binds("_cuda_canDeviceAccessPeer")
def _can_access_peer(device: int, peer: int) -> bool:
    return device != peer


@binds("_cuda_getArchFlags")
def _arch_flags() -> str:
    capabilities = sorted({10 * card["major"] + card["minor"] for card in _core.cards()})
    return " ".join(f"sm_{capability}" for capability in capabilities)


@binds("_cuda_getCompiledVersion")
def compiled_version() -> int:
    major, minor = str(torch.version.cuda).split(".")[:2]
    return 1000 * int(major) + 10 * int(minor)


class _Uuid:
    def __init__(self, text: str) -> None:
        self._text = text
        self.bytes = list(uuid.UUID(text).bytes)

    def __str__(self) -> str:
        return self._text


@binds("_CudaDeviceProperties")
class _CudaDeviceProperties:
    def __init__(self, device: int) -> None:
        card, slot = _core.device_card(device), _core.device_slot(device)
        self.name = self.gcnArchName = card["name"]
        self.major, self.minor = card["major"], card["minor"]
        self.total_memory = card["memory_bytes"]
        self.multi_processor_count = card["multiprocessors"]
        self.max_threads_per_multi_processor = card["threads_per_multiprocessor"]
        self.max_threads_per_block, self.warp_size = 1024, 32
        self.regs_per_multiprocessor = 65536
        self.shared_memory_per_block = 48 * 1024
        self.shared_memory_per_block_optin = card["shared_bytes_per_block"]
        self.shared_memory_per_multiprocessor = card["shared_bytes_per_multiprocessor"]
        self.L2_cache_size = card["l2_bytes"]
        self.clock_rate, self.memory_clock_rate = card["clock_khz"], card["memory_clock_khz"]
        self.memory_bus_width = card["memory_bus_bits"]
        self.is_integrated = self.is_multi_gpu_board = 0
        self.pci_domain_id, self.pci_bus_id, self.pci_device_id = 0, slot + 1, 0
        self.uuid = _Uuid(_core.machine_uuids()[slot])

    def __repr__(self) -> str:
        return (
            f"_CudaDeviceProperties(name='{self.name}', major={self.major}, minor={self.minor}, "
            f"total_memory={self.total_memory >> 20}MB, "
            f"multi_processor_count={self.multi_processor_count}, uuid={self.uuid}, "
            f"pci_bus_id={self.pci_bus_id}, pci_device_id={self.pci_device_id}, "
            f"pci_domain_id={self.pci_domain_id}, L2_cache_size={self.L2_cache_size >> 20}MB)"
        )


def _no_sensor(name: str) -> Any:
    def refuse(device: object = None) -> int:
        raise NotImplementedError(
            f"an emulated GPU has no sensor for torch.cuda.{name}(). Measure it on a real GPU."
        )

    return refuse


def patch() -> None:
    registry.patch(torch.version, cuda=torch.version.cuda or _CUDA_VERSION)
    registry.patch(torch._C, _has_cuda=True)
    registry.patch(
        torch.cuda,
        _CudaDeviceProperties=_CudaDeviceProperties,
        _exchange_device=_exchange_device,
        _maybe_exchange_device=_maybe_exchange_device,
        _is_in_bad_fork=_is_in_bad_fork,
        _cached_device_count=None,
        # NVML's view, with which PyTorch counts the devices without initialising CUDA.
        _raw_device_count_nvml=lambda: len(_core.machine_uuids()),
        _raw_device_uuid_nvml=lambda: [f"GPU-{text}" for text in _core.machine_uuids()],
        **{
            name: _no_sensor(name)
            for name in ("utilization", "memory_usage", "temperature", "power_draw")
        },
        clock_rate=lambda device=None: torch.cuda.get_device_properties(device).clock_rate // 1000,
    )
    registry.provide(torch.cuda, _get_device_properties=functools.cache(_CudaDeviceProperties))
    torch.get_device_module.cache_clear()
