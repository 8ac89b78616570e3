"""`ghostgpu cards` and `ghostgpu smi`."""

import os
import sys

import psutil
from rich import box
from rich.console import Console
from rich.table import Table

from ghostgpu import _core
from ghostgpu._text import printable


def cards() -> int:
    table = Table(
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        caption="Sizes are in MiB; ~ marks an estimate.",
        caption_justify="left",
    )
    for heading in ("id", "name"):
        table.add_column(heading, no_wrap=heading == "id")
    for heading in ("arch", "SMs", "memory", "context", "L2"):
        table.add_column(heading, justify="right", no_wrap=True)
    for card in _core.cards():
        sizes = [
            "~" * (field in card["estimated"]) + str(card[f"{field}_bytes"] >> 20)
            for field in ("memory", "context", "l2")
        ]
        table.add_row(
            card["id"],
            card["name"],
            f"{card['major']}.{card['minor']}",
            str(card["multiprocessors"]),
            *sizes,
        )
    Console(width=100, markup=False, highlight=False).print(table)
    return 0


def _command_of(pid: int) -> str:
    try:
        words = psutil.Process(pid).cmdline() or [""]
    except psutil.Error:
        return ""
    return printable(" ".join([os.path.basename(words[0]), *words[1:]]).strip())


def smi() -> int:
    runs: dict[str, dict[tuple[int, str, int], list[tuple[int, int]]]] = {}
    for run, pid, slot, card, total, used in sorted(_core.process_memory()):
        users = runs.setdefault(run, {}).setdefault((slot, card, total), [])
        users += [(pid, used)] if used else []
    names = {card["id"]: card["name"] for card in _core.cards()}
    console = Console(
        markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 160
    )
    for run, devices in runs.items():
        table = Table(
            box=box.SIMPLE_HEAD, pad_edge=False, title=f"run {printable(run)}", title_justify="left"
        )
        for heading in ("GPU", "name", "used MiB", "total MiB", "pid", "MiB"):
            table.add_column(
                heading, justify="left" if heading == "name" else "right", no_wrap=True
            )
        table.add_column("command", overflow="ellipsis", max_width=60)
        for (slot, card, total), users in sorted(devices.items()):
            used = sum(size for _, size in users)
            device = [
                str(slot),
                names.get(card, printable(card)),
                str(used >> 20),
                str(total >> 20),
            ]
            rows = [[str(pid), str(size >> 20), _command_of(pid)[:60]] for pid, size in users]
            for index, row in enumerate(rows or [[]]):
                table.add_row(*([""] * len(device) if index else device), *row)
        console.print(table)
    if not runs:
        print("No process of yours is using an emulated GPU.")
    return 0
