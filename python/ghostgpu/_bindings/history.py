"""The allocator's history, and snapshots in the layout that torch.cuda._memory_viz reads."""

import functools
from collections.abc import Sequence
from typing import Any

from ghostgpu import _core
from ghostgpu._bindings.registry import binds

binds("_cuda_isHistoryEnabled")(_core.history_is_enabled)
binds("_cuda_setMemoryMetadata")(_core.set_history_label)
binds("_cuda_getMemoryMetadata")(_core.history_label)
binds("_cuda_memoryMetadataSupported")(lambda: _core.cache_backend() == "native")


def _check_choice(name: str, value: str | None, *choices: str | None) -> None:
    if value not in choices:
        raise RuntimeError(f"expected {name} to be one of {choices}, but got {value!r}")


@binds("_cuda_record_memory_history")
def _record(
    enabled: str | None,
    context: str | None,
    stacks: str,
    max_entries: int,
    clear: bool,
    compile_context: bool = False,
    annotations: bool = False,
    skipped: Sequence[str] = (),
    pinned: bool = False,
    device: bool = True,
) -> None:
    _check_choice("state", enabled, "state", "all", None)
    _check_choice("context", context, "state", "alloc", "all", None)
    _check_choice("stacks", stacks, "python", "all")
    if pinned:
        raise NotImplementedError(
            "ghostgpu keeps no history of pinned memory. Use torch.cuda.host_memory_stats()."
        )
    _core.configure_history(
        enabled is not None and device,
        clear,
        context is not None,
        context in ("alloc", "all"),
        context == "all",
        max_entries if enabled == "all" else 1,
        skipped,
    )


@binds("_cuda_record_memory_history_legacy")
def _record_legacy(
    enabled: bool,
    context: bool,
    max_entries: int,
    trace_context: bool,
    cpp: bool,
    clear: bool,
    compile_context: bool = False,
    annotations: bool = False,
    skipped: Sequence[str] = (),
) -> None:
    traced = context and trace_context
    _core.configure_history(enabled, clear, context, traced, traced, max_entries, skipped)


@binds("_cuda_memorySnapshot")
def _snapshot(options: Sequence[int] | None) -> dict[str, Any]:
    """`options` is a pool's id, which later releases follow with whether traces are wanted."""
    wanted_pool = tuple(options[:2]) if options else (0, 0)
    segment_rows, block_rows, trace_rows, settings = _core.snapshot(all((options or ())[2:]))
    frames = functools.cache(_core.frames)

    segments: list[dict[str, Any]] = [
        {
            "device": device,
            "address": address,
            "total_size": size,
            "allocated_size": 0,
            "active_size": 0,
            "requested_size": 0,
            "stream": stream,
            "segment_type": "small" if small else "large",
            "segment_pool_id": pool,
            "is_expandable": expandable,
            "frames": frames(stack),
            "blocks": [],
        }
        for device, address, size, stream, small, expandable, pool, stack in segment_rows
    ]
    for index, address, size, requested, state, stack in block_rows:
        segment = segments[index]
        segment["allocated_size"] += size * (state == "active_allocated")
        segment["active_size"] += size * (state != "inactive")
        segment["requested_size"] += requested
        segment["blocks"].append(
            {
                "address": address,
                "size": size,
                "requested_size": requested,
                "state": state,
                "frames": frames(stack),
            }
        )

    traces: list[list[dict[str, Any]]] = [[] for _ in range(_core.device_count())]
    for device, action, address, size, stream, time, pool, label, stack in trace_rows:
        traces[device].append(
            {
                "action": action,
                "device_free" if action == "oom" else "addr": address,
                "size": size,
                "stream": stream,
                "time_us": time,
                "compile_context": "N/A",
                "user_metadata": label,
                "pool_id": pool,
                "frames": frames(stack),
            }
        )

    text, max_split_size, threshold, expandable, divisions = settings
    return {
        "segments": [s for s in segments if wanted_pool in ((0, 0), s["segment_pool_id"])],
        "device_traces": traces,
        "allocator_settings": {
            "PYTORCH_CUDA_ALLOC_CONF": text,
            "max_split_size": max_split_size,
            "garbage_collection_threshold": threshold,
            "expandable_segments": expandable,
            "roundup_power2_divisions": {str(1 << i): n for i, n in enumerate(divisions)},
        },
        "external_annotations": [],
    }
