"""CPU kernels that write their results straight into device memory, from their second call on."""

import gc

import pytest
import torch
import torch.nn.functional as F
from reference.operator_memory import trace

aten = torch.ops.aten

CALLS = {
    "convolution": lambda x, w: [F.conv2d(x, w, padding=1)],
    "two results of one size": lambda x, w: aten.convolution_backward(
        x, x, w, None, [1, 1], [1, 1], [1, 1], False, [0, 0], 1, [True, True, False]
    )[:2],
    "widened": lambda x, w: [F.conv2d(x.half(), w.half(), padding=1)],
    "layer_norm": lambda x, w: aten.native_layer_norm(x.mT, [x.size(2)], None, None, 1e-5),
    "batch_norm": lambda x, w: aten.native_batch_norm(x, *[None] * 4, True, 0.1, 1e-5),
}


@pytest.mark.parametrize("name", CALLS)
def test_later_calls_give_the_first_ones_values_and_allocations(name):
    """Without oneDNN a kernel has other temporaries, so what was learnt of it no longer holds."""
    gc.collect()  # or earlier tests' tensors may be freed in the middle of a trace
    torch.manual_seed(0)
    operands = [torch.randn(*sizes, device="cuda") for sizes in ((9, 48, 6, 8), (48, 48, 3, 3))]
    results, traces = [], []
    for uses_onednn in True, True, True, False, False, True:
        torch.backends.mkldnn.enabled = uses_onednn
        try:
            traces.append(trace(lambda *x: results.append(CALLS[name](*x)), operands))
        finally:
            torch.backends.mkldnn.enabled = True
            torch.cuda.memory._record_memory_history(None)
    for later in results[1:]:
        torch.testing.assert_close(later, results[0], rtol=2e-3, atol=2e-3)
    assert traces[0] and traces == [traces[0]] * 6


def test_a_result_whose_size_follows_values_is_whole():
    """The sizes are in a CPU tensor, so the calls look alike."""
    scores = torch.randn(100, 8, 5).log_softmax(2)
    targets, lengths = torch.randint(1, 5, [8, 40]), torch.full([8], 100)
    for longest in 20, 20, 40, 40, 20:
        rest = lengths, torch.full([8], longest)
        got = aten._ctc_loss.Tensor(scores.cuda(), targets.cuda(), *rest)
        expected = aten._ctc_loss.Tensor(scores, targets, *rest)
        torch.testing.assert_close(got, expected, check_device=False)


def test_a_wrong_guess_at_a_results_size_is_put_right():
    """The size is the last offset. Unlike the CTC loss, this operator is not known to wait."""
    padded = torch.randn(2, 400, 100)
    for rows in 200, 200, 400, 400, 200:
        offsets = torch.tensor([0, rows, 2 * rows])
        got = aten._padded_dense_to_jagged_forward(padded.cuda(), [offsets.cuda()])
        assert torch.equal(got.cpu(), padded[:, :rows].flatten(0, 1))
