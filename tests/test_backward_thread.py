"""Backward stays on the caller's thread only where no program could tell."""

import sys

import pytest
import torch
from processes import emulated


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_plain_backward_wakes_no_thread_and_shares_that_threads_workspace():
    source = """
        from pathlib import Path

        def wakings():
            texts = [path.read_text() for path in Path("/proc/self/task").glob("*/status")]
            (text,) = (text for text in texts if "pt_autograd_0" in text)
            return int(text.split("\\nvoluntary_ctxt_switches:")[1].split()[0])

        def step(is_hooked):
            x = torch.ones(4, 4, device="cuda", requires_grad=True)
            if is_hooked:
                x.register_hook(lambda _: None)
            (x @ x).sum().backward()
            assert x.grad.eq(8).all()
            return torch.cuda.memory_allocated() >> 23

        for is_hooked in ORDER:
            print(step(is_hooked))
        before = wakings()
        for _ in range(100):
            step(False)
        print(wakings() - before < 20)
    """
    for order in ("0, 1, 0", "1, 0, 1"):
        done = emulated(source.replace("ORDER", order), TORCH_CUBLAS_WORKSPACE_CACHE=1)
        assert done.stdout.split() == ["2", "2", "2", "True"]


def test_a_programs_own_code_runs_on_another_thread():
    source = """
        import contextlib, sys, threading
        from torch.utils._python_dispatch import TorchDispatchMode
        from torch.utils._pytree import tree_map_only

        def note(value=None, *_):
            threads.add(threading.get_ident())
            return value

        def ignore(*_):
            note()

        class Function(torch.autograd.Function):
            forward = staticmethod(lambda _, x: x + 1)
            backward = staticmethod(lambda _, grad: note(grad))

        class Mode(TorchDispatchMode):
            def __torch_dispatch__(self, op, types, args=(), named=None):
                return note(op(*args, **named or {}))

        class Wrapper(torch.Tensor):
            def __new__(cls, inner):
                self = cls._make_wrapper_subclass(cls, inner.shape, device=inner.device)
                self.inner = inner
                return self

            @classmethod
            def __torch_dispatch__(cls, op, types, args=(), named=None):
                plain = tree_map_only(cls, lambda x: x.inner, args)
                return tree_map_only(torch.Tensor, cls, note(op(*plain, **named or {})))

        def in_view(x, y):
            y[:1].copy_(Function.apply(x[:1]))

        def saving(x, y):
            with torch.autograd.graph.saved_tensors_hooks(torch.clone, note):
                return y.sin()

        ways = {
            "function": lambda x, y: Function.apply(y),
            "view": in_view,
            "leaf": lambda x, y: x.register_hook(ignore),
            "tensor": lambda x, y: y.register_hook(ignore),
            "accumulated": lambda x, y: x.register_post_accumulate_grad_hook(ignore),
            "before": lambda x, y: y.grad_fn.register_prehook(ignore),
            "after": lambda x, y: y.grad_fn.register_hook(ignore),
            "mode": lambda x, y: stack.enter_context(Mode()),
            "gradient": lambda x, y: None,
            "saved": lambda x, y: y.grad_fn._raw_saved_self.register_hooks(torch.clone, note),
            "saving": saving,
        }
        for name in [*list(ways)[:-2], LAST]:
            with contextlib.ExitStack() as stack:
                threads, x = set(), torch.ones(2, device="cuda", requires_grad=True)
                y = x.cos()
                made = ways[name](x, y)
                loss = (made if isinstance(made, torch.Tensor) else y).exp()
                given = torch.ones_like(loss)
                loss.backward(Wrapper(given) if name == "gradient" else given)
                assert threads - {threading.get_ident()}, name
    """
    for last in ("'saved'", "'saving'"):  # each of these has an effect that lasts
        emulated(source.replace("LAST", last))


def test_a_failure_leaves_multithreading_on():
    loss = torch.ones(2, device="cuda", requires_grad=True).exp().sum()
    loss.backward()
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()
    assert torch._C._is_multithreading_enabled()


def test_a_threads_pool_does_not_serve_backward():
    source = """
        x = torch.ones(1 << 20, device="cuda", requires_grad=True)
        loss, pool = x.exp().sum(), torch.cuda.MemPool()
        with torch.cuda.use_mem_pool(pool):
            loss.backward()
        print(max(segment["total_size"] for segment in pool.snapshot()) >> 20)
    """
    assert emulated(source).stdout == "2\n"
