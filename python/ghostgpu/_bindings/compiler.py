"""torch.compile. Inductor would emit GPU code, so a graph that uses a device runs without it."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from ghostgpu._bindings import registry
from ghostgpu._text import say


@functools.cache
def _say_once() -> None:
    say(
        "torch.compile traces as on a GPU, but its graphs run without Inductor, so memory and "
        "rounding are those of eager mode."
    )


def _uses_a_device(graph: torch.fx.GraphModule, inputs: Sequence[Any]) -> bool:
    values = [node.meta.get("example_value") for node in graph.graph.nodes]
    return any(
        isinstance(value, torch.Tensor) and value.is_cuda
        for value in tree_leaves([values, list(inputs)])
    )


def patch() -> None:
    wrapper: Any = torch._TorchCompileInductorWrapper
    with_inductor = wrapper.__call__

    def compile_graph(
        self: Any, graph: torch.fx.GraphModule, inputs: Sequence[Any], **options: Any
    ) -> Any:
        if not _uses_a_device(graph, inputs):
            return with_inductor(self, graph, inputs, **options)
        from torch._dynamo.backends.registry import lookup_backend

        _say_once()
        return lookup_backend("aot_eager")(graph, list(inputs))

    registry.patch(wrapper, __call__=compile_graph)
