"""What `ghostgpu doctor` runs on two T4s. Each check rests on another part of the host."""

import faulthandler
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ghostgpu import RaceError


def _expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"expected {wanted}, and got {found}")


@contextmanager
def _raising(kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kind:
        return
    raise AssertionError(f"there was no {kind.__name__}")


def memory_figures() -> None:
    tensor = torch.empty(1000, dtype=torch.uint8, device="cuda")
    _expect((torch.cuda.memory_allocated(), torch.cuda.memory_reserved()), (1024, 2 << 20))
    with _raising(torch.OutOfMemoryError):
        tensor.new_empty(16 << 30)


def forward_and_backward() -> None:
    on_host = torch.arange(16.0).view(4, 4).requires_grad_()
    on_card = on_host.detach().to("cuda:1").requires_grad_()
    gradients = [torch.autograd.grad((x @ x).relu().sum(), x)[0] for x in (on_card, on_host)]
    _expect(gradients[0].tolist(), gradients[1].tolist())


def a_race_of_streams() -> None:
    tensor = torch.ones(4, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()), _raising(RaceError):
        tensor.add_(1)
    torch.cuda.synchronize()


def a_race_with_the_host() -> None:
    pinned = torch.zeros(4).pin_memory()
    pinned.copy_(torch.ones(4, device="cuda"), non_blocking=True)
    pinned.sum()
    with _raising(RaceError):
        torch.cuda.synchronize()


if __name__ == "__main__":
    faulthandler.enable()
    for check in memory_figures, forward_and_backward, a_race_of_streams, a_race_with_the_host:
        check()
        print(check.__name__.replace("_", " "), flush=True)
