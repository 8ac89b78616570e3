"""What a run has shown, as the document that `fit --json` prints. docs/fitting.md describes it."""

import ast
import linecache
import textwrap
from typing import Any, NamedTuple

from ghostgpu import _core

VERSION = 1
CATEGORIES = ("parameters", "gradients", "optimizer_state", "activations", "other")

Document = dict[str, Any]
Site = tuple[str, int, str] | None

_MOST_LINES = 10
_CONTEXT_MARGIN = 256 << 20  # the context varies with the driver, and cuBLAS's workspaces by card
_NCCL_MARGIN = 1 << 30


class Sample(NamedTuple):
    time: int
    allocated: int
    reserved: int
    site: Site
    categories: dict[str, int]


class Verdict(NamedTuple):
    card: str
    name: str
    usable: int
    reserved: int
    retries: int
    failed_at: Site
    convolution_margin: int
    attention_margin: int

    @property
    def headroom(self) -> int:
        return self.usable - self.reserved


class Usage(NamedTuple):
    peak: Sample
    peak_reserved: int
    samples: list[Sample]
    lines: list[tuple[Site, int]]
    verdicts: list[Verdict]  # the device's own card first


def usages() -> dict[int, Usage]:
    found = {}
    for device in range(_core.device_count()):
        if usage := _core.usage(device):
            peak, reserved, samples, lines, verdicts = usage
            found[device] = Usage(
                Sample(*peak),
                reserved,
                [Sample(*sample) for sample in samples],
                [(site, size) for site, size in lines if size > 0],
                [Verdict(*verdict) for verdict in verdicts],
            )
    return found


def location(site: Site) -> Document | None:
    if site is None:
        return None
    file, line, function = site
    return {
        "file": file,
        "line": line,
        "function": function,
        "source": linecache.getline(file, line).strip(),
    }


def _verdict(on_each_device: list[Verdict], is_distributed: bool) -> Document:
    worst = min(on_each_device, key=lambda verdict: verdict.headroom)
    fits, gap = worst.headroom >= 0, abs(worst.headroom)
    reasons = {
        "cuDNN's workspace is not counted": fits and gap < worst.convolution_margin,
        "this card would use another attention kernel": gap
        < worst.attention_margin * (1 if fits else -1),
        "NCCL's buffers are not counted": fits and is_distributed and gap < _NCCL_MARGIN,
        "it fits only by emptying the cache": fits and worst.retries,
        "the context's size varies": gap < _CONTEXT_MARGIN,
    }
    return {
        "card": worst.card,
        "name": worst.name,
        "fits": fits,
        "usable_bytes": worst.usable,
        "peak_reserved_bytes": worst.reserved,
        "headroom_bytes": worst.headroom,
        "close": any(reasons.values()),
        "close_because": [reason for reason, holds in reasons.items() if holds],
        "runs_out_at": location(worst.failed_at),
    }


def _device(index: int, usage: Usage) -> Document:
    lines = sorted(usage.lines, key=lambda line: -line[1])[:_MOST_LINES]
    return {
        "device": index,
        "peak_allocated_bytes": usage.peak.allocated,
        "peak_reserved_bytes": usage.verdicts[0].reserved
        if usage.verdicts
        else usage.peak_reserved,
        "peak_at": location(usage.peak.site),
        "categories": {name: usage.peak.categories[name] for name in CATEGORIES},
        "lines": [{"at": location(site), "bytes": size} for site, size in lines],
    }


def _steers(source: str) -> bool:
    """Whether the line visibly branches on a real number that it reads, or counts with it."""
    if source.startswith(("if ", "elif ", "while ", "assert ")):
        return True
    try:
        nodes = list(ast.walk(ast.parse(textwrap.dedent(source))))
    except (SyntaxError, ValueError):
        return False
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    return bool(names & {"int", "bool", "range"}) or any(
        isinstance(node, ast.Compare) for node in nodes
    )


def doubts() -> list[Document]:
    found = []
    for kind, operator, site in _core.doubts():
        at = location(site)
        steers = kind == "integer" or (at is not None and _steers(at["source"]))
        found.append(
            {
                "kind": "shape" if kind == "shape" else "branch" if steers else "read",
                "operator": operator,
                "at": at,
            }
        )
    return found


def empty(script: str, gpus: str) -> Document:
    """Return the document for a run that has used no device."""
    return {
        "version": VERSION,
        "script": script,
        "gpus": gpus,
        "dry": True,
        "fits": True,
        "error": None,
        "steps": 0,
        "stopped": False,
        "peak_allocated_bytes": 0,
        "peak_reserved_bytes": 0,
        "peak_at": None,
        "categories": dict.fromkeys(CATEGORIES, 0),
        "lines": [],
        "devices": [],
        "verdict": None,
        "verdicts": [],
        "may_be_off": False,
        "doubts": [],
    }


def gather(script: str, gpus: str, used: dict[int, Usage], is_distributed: bool) -> Document:
    found = doubts()
    document = empty(script, gpus) | {
        "dry": _core.is_dry(),
        "doubts": found,
        "may_be_off": any(doubt["kind"] != "read" for doubt in found),
    }
    if not used:
        return document
    devices = [_device(index, usage) for index, usage in used.items()]
    fullest = max(devices, key=lambda device: device["peak_allocated_bytes"])
    document |= {name: value for name, value in fullest.items() if name != "device"}
    if not all(usage.verdicts for usage in used.values()):
        error = "there are no verdicts for a program that bypasses PyTorch's caching allocator"
        return document | {"devices": devices, "fits": None, "error": error}
    own, *cards = (
        _verdict(list(verdicts), is_distributed)
        for verdicts in zip(*(usage.verdicts for usage in used.values()), strict=True)
    )
    cards.sort(key=lambda verdict: verdict["usable_bytes"])
    return document | {"devices": devices, "fits": own["fits"], "verdict": own, "verdicts": cards}
