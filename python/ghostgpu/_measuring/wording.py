"""The sentences that the terminal and the page share."""

import os

from ghostgpu._measuring.findings import Document
from ghostgpu._text import printable, size

NOT_REAL = "This is a dry run: large computations are skipped, so its values are not real."
_DOUBTS = {
    "shape": "a shape depends on a skipped value at",
    "branch": "a branch or a count depends on a skipped value at",
}
_MOST_READS = 3


def where(location: Document | None) -> str:
    if location is None:
        return "no Python line"
    path = location["file"].rpartition(f"{os.sep}site-packages{os.sep}")[2]
    return printable(f"{path.removeprefix(os.getcwd() + os.sep)}:{location['line']}")


def category(name: str) -> str:
    return "the rest" if name == "other" else name.replace("_", " ")


def outcome(verdict: Document) -> str:
    text = "fits" if verdict["fits"] else "does not fit"
    return f"{text}, but close" if verdict["close"] else text


def remark(verdict: Document) -> str:
    ran_out = [] if verdict["fits"] else [f"runs out at {where(verdict['runs_out_at'])}"]
    return "; ".join(verdict["close_because"] or ran_out)


def headline(document: Document) -> str:
    verdict = document["verdict"]
    if document["error"]:
        return f"No verdict: {printable(document['error'])}."
    if verdict is None:
        return "The program allocated nothing on a GPU."
    amount = size(abs(verdict["headroom_bytes"]))
    text = (
        f"It fits on the {verdict['name']}, with {amount} to spare."
        if verdict["fits"]
        else f"It does not fit on the {verdict['name']}: it is {amount} short, and runs out at "
        f"{where(verdict['runs_out_at'])}."
    )
    return f"{text} That is close: {remark(verdict)}." if verdict["close"] else text


def peak(document: Document) -> str:
    return (
        f"Peak: {size(document['peak_allocated_bytes'])} allocated at {where(document['peak_at'])}, "
        f"and {size(document['peak_reserved_bytes'])} reserved."
    )


def caveats(doubts: list[Document]) -> list[str]:
    lines = [
        f"The figures may be off: {_DOUBTS[doubt['kind']]} {where(doubt['at'])}."
        for doubt in doubts
        if doubt["kind"] in _DOUBTS
    ]
    reads = [where(doubt["at"]) for doubt in doubts if doubt["kind"] == "read"]
    if reads:
        more = f" and {len(reads) - _MOST_READS} more lines" * (len(reads) > _MOST_READS)
        lines.append(
            f"Skipped numbers were read at {', '.join(reads[:_MOST_READS])}{more}. "
            "That matters only if they steer the program."
        )
    return list(dict.fromkeys(lines))
