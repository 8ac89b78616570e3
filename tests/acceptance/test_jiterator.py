"""Element-wise kernels that are compiled at run time."""

import pytest
import torch
from torch.cuda import jiterator

AFFINE = "template <typename T> T affine(T x, T y, T gain) { return gain * x - y; }"


def located(tensors):
    return [(str(t.device), t.tolist()) for t in tensors]


def test_jiterator_computes_with_default_and_given_scalars():
    kernel = jiterator._create_jit_fn(AFFINE, gain=2.0)
    x, y = torch.tensor([1.0, 2.0], device="cuda"), torch.ones(2, device="cuda")
    assert located([kernel(x, y)]) == [("cuda:0", [1, 3])]
    assert kernel(x, y, gain=-1.0).tolist() == [-2, -3]


def test_jiterator_broadcasts_and_promotes():
    x = torch.arange(3, device="cuda")
    y = torch.tensor([[0.5], [1.5]], dtype=torch.float64, device="cuda")
    result = jiterator._create_jit_fn(AFFINE, gain=2)(x, y)
    torch.testing.assert_close(result, 2 * x - y)


def test_jiterator_compiles_loops_branches_and_calls():
    kernel = jiterator._create_jit_fn(
        """
        template <typename T> T successor(T n) { return n % 2 ? 3 * n + 1 : n / 2; }
        template <typename T> T collatz(T n) {
            T steps = 0;
            for (; n > 1; n = successor(n)) steps++;
            return steps;
        }
        """
    )
    assert kernel(torch.tensor([1, 6, 27], device="cuda")).tolist() == [0, 8, 111]


def test_jiterator_has_the_math_library():
    code = "template <typename T> T damped(T x) { return ::exp(-x) * ::sin(x); }"
    x = torch.linspace(0, 3, 7, device="cuda")
    torch.testing.assert_close(jiterator._create_jit_fn(code)(x), (-x).exp() * x.sin())


def test_jiterator_returns_several_outputs():
    kernel = jiterator._create_multi_output_jit_fn(
        "template <typename T> void both(T a, T b, T& s, T& p) { s = a+b; p = a*b; }",
        num_outputs=2,
    )
    x = torch.tensor([2.0, 3.0], device="cuda")
    assert located(kernel(x, x + 1)) == [("cuda:0", [5, 7]), ("cuda:0", [6, 12])]


def test_jiterator_reports_a_compile_error():
    code = "template <typename T> T broken(T x) { return x + nowhere; }"
    with pytest.raises(RuntimeError, match="nowhere"):
        jiterator._create_jit_fn(code)(torch.ones(1, device="cuda"))
