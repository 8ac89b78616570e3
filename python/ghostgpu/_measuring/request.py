"""What the command line asks a process to measure, carried by one environment variable."""

import json
import os
from typing import NamedTuple

VARIABLE = "GHOSTGPU_MEASURING"
STOPPED = "stopped"  # a file among the results, once some process has made its steps


class Request(NamedTuple):
    dry: bool = False
    report: str | None = None
    trace: str | None = None
    results: str | None = None  # for fit: the folder in which each process leaves its findings
    steps: int = 0

    @property
    def records(self) -> bool:
        return bool(self.report or self.trace or self.results)

    def variables(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(self._asdict()) if any(self) else ""}

    @classmethod
    def inherited(cls) -> "Request":
        return cls(**json.loads(os.environ.get(VARIABLE) or "{}"))
