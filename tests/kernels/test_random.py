"""Random operators: a real card's numbers, and every operator's seed."""

import hashlib

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

TORCH_VERSION = tuple(map(int, torch.__version__.split(".")[:2]))


def empty(*sizes, dtype=torch.float32):
    return torch.empty(sizes, dtype=dtype, device="cuda")


def dropout_of_ramp(count, dtype, chance, view=lambda x: x):
    ramp = ((torch.arange(count) % 251 - 125) / 8).to("cuda", dtype)
    return torch.native_dropout(view(ramp), chance, True)


def chances(count):
    return torch.linspace(0, 1, count).cuda()


# An H100's results under seed 20260914, as the first 48 bits of their SHA-256. At these sizes all
# cards agree. They were published in tests/native/rng_golden.json of
# github.com/gabrieldemarmiesse-ai-agent/torch-mojo-backend, commit a00d713.
RECORDED = {
    "rand": (lambda: torch.rand(1000, device="cuda"), 100436016894061),
    "rand float64": (lambda: empty(1000, dtype=torch.float64).uniform_(), 110819364765451),
    "rand float16": (lambda: empty(1000, dtype=torch.float16).uniform_(), 258430995445514),
    "randint": (
        lambda: torch.randint(2**32 - 1, [1000], dtype=torch.uint32, device="cuda"),
        123938953619315,
    ),
    "random_": (lambda: empty(64, dtype=torch.long).random_(-(2**63), 2**63 - 1), 64523629806230),
    "bernoulli": (lambda: torch.bernoulli(chances(1000)), 265476914615172),
    "bernoulli transposed": (
        lambda: empty(4, 6).T.bernoulli_(chances(24).view(4, 6).T),
        206259170999620,
    ),
    "geometric_": (lambda: empty(1000).geometric_(0.3), 125016817421650),
    "dropout": (lambda: dropout_of_ramp(1000, torch.float32, 0.2), 227189535121974),
    "dropout float16": (lambda: dropout_of_ramp(1024, torch.float16, 0.3), 203578954977180),
    "dropout misaligned": (
        lambda: dropout_of_ramp(17, torch.float32, 0.2, lambda x: x[1:]),
        4518750345741,
    ),
}


@pytest.mark.parametrize("name", RECORDED)
def test_bits_are_those_of_a_real_card(name):
    draw, expected = RECORDED[name]
    torch.manual_seed(20260914)
    result = draw()
    tensors = result if isinstance(result, tuple) else [result]
    raw = b"".join(t.cpu().contiguous().view(torch.uint8).numpy().tobytes() for t in tensors)
    assert int(hashlib.sha256(raw).hexdigest()[:12], 16) == expected


def test_a_long_draw_follows_the_a100s_grid():
    """The figures are from https://github.com/pytorch/pytorch/issues/143086."""
    x = torch.randn(9483264, device="cuda", generator=torch.Generator("cuda").manual_seed(1))
    assert x[-3:].tolist() == pytest.approx([0.1549, -0.6797, -0.1656], abs=1e-4)


def test_exponential_follows_the_release():
    torch.manual_seed(0)
    uniform = torch.rand(1000, device="cuda").cpu().double()
    torch.manual_seed(0)
    expected = -(1 - uniform if TORCH_VERSION >= (2, 16) else uniform).log() / 2
    torch.testing.assert_close(
        empty(1000).exponential_(2).cpu().double(), expected, rtol=1e-4, atol=1e-7
    )


OTHERS = {
    "poisson": lambda x: torch.poisson(5 * x),
    "gamma": lambda x: torch.distributions.Gamma(x, x).sample(),
    "beta": lambda x: torch.distributions.Beta(x, x).sample(),
    "binomial": lambda x: torch.binomial(x * 0 + 9, x),
    "rrelu": lambda x: F.rrelu(-x, training=True),
    "normal": lambda x: torch.normal(x, x),
    "randperm": lambda x: torch.randperm(50, device="cuda"),
    "multinomial": lambda x: x.multinomial(4),
    "multinomial with replacement": lambda x: x.multinomial(20, True),
    "gumbel_softmax": F.gumbel_softmax,
    "dropout1d": lambda x: F.dropout1d(x.view(64, 1)),
    "fractional_max_pool2d": lambda x: F.fractional_max_pool2d(
        x.view(4, 1, 4, 4).repeat(1, 1, 3, 3), 2, 7
    ),
    "attention": lambda x: F.scaled_dot_product_attention(*[x[None, None]] * 3, dropout_p=0.5),
    "lstm": lambda x: torch.lstm(
        x[None],
        [x.new_zeros(2, 8, 2)] * 2,
        [x, x[:, :2], x[:, :2], x[:, :2]],
        False,
        2,
        0.5,
        True,
        False,
        False,
    )[0],
    "trunc_normal_": lambda x: torch.nn.init.trunc_normal_(x.clone()),
}


@pytest.mark.parametrize("name", OTHERS)
def test_operators_repeat_under_the_cuda_seed_and_leave_the_cpus_alone(name):
    x = torch.linspace(0.1, 0.9, 64, device="cuda").view(8, 8)
    on_cpu = torch.get_rng_state()
    torch.cuda.manual_seed(1)
    first, second = OTHERS[name](x), OTHERS[name](x)
    torch.cuda.manual_seed(1)
    assert torch.equal(OTHERS[name](x), first)
    assert not torch.equal(first, second)
    assert torch.equal(torch.get_rng_state(), on_cpu)


@pytest.mark.parametrize("count", [5, 3000, 50000])
def test_randperm_sorts_by_the_low_bits_of_random_keys(count):
    bits = {5: 7, 3000: 26, 50000: 34}[count]
    dtype = torch.int64 if bits > 32 else torch.int32
    torch.manual_seed(1)
    keys = (
        empty(count, dtype=dtype).random_(torch.iinfo(dtype).min, torch.iinfo(dtype).max) % 2**bits
    )
    torch.manual_seed(1)
    order = torch.randperm(count, device="cuda")
    assert torch.equal(keys[order], keys.sort().values)
    assert order.sort().values.tolist() == list(range(count))


def test_multinomial_takes_the_top_of_weights_over_exponentials():
    weights = torch.linspace(0, 1, 60, device="cuda").view(3, 20)
    torch.manual_seed(2)
    expected = (weights / torch.empty_like(weights).exponential_()).topk(5).indices
    torch.manual_seed(2)
    assert torch.equal(weights.multinomial(5), expected)


def test_rrelu_saves_the_slopes_that_it_used():
    x = torch.linspace(-2, 2, 101, device="cuda", requires_grad=True)
    y = F.rrelu(x, 0.25, 0.5, training=True)
    (slopes,) = torch.autograd.grad(y.sum(), x)
    assert torch.equal(y, x * slopes)
    assert slopes[51:].eq(1).all()
    assert 0.25 <= slopes[:50].min() < slopes[:50].max() <= 0.5


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_replays_dropout(reentrant):
    x = torch.ones(1000, device="cuda", requires_grad=True)
    y = checkpoint(F.dropout, x, use_reentrant=reentrant)
    torch.rand(5, device="cuda")
    y.sum().backward()
    assert torch.equal(x.grad, y)


def test_checkpointing_replays_dropout_within_a_graph():
    x = torch.ones(1000, device="cuda", requires_grad=True)

    def step():
        y = checkpoint(F.dropout, x, use_reentrant=False)
        between = torch.rand(5, device="cuda")
        return y.detach(), between, *torch.autograd.grad(y.sum(), x), torch.rand(5, device="cuda")

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        static = step()
    torch.manual_seed(3)
    expected = [step(), step()]
    torch.manual_seed(3)
    for wanted in expected:
        graph.replay()
        assert torch.equal(static[0], static[2])
        torch.testing.assert_close(static, wanted, rtol=0, atol=0)


def test_an_offset_skips_draws():
    generator = torch.Generator("cuda").manual_seed(5)
    second = [torch.rand(4, device="cuda", generator=generator) for _ in range(2)][1]
    generator.manual_seed(5).set_offset(4)
    assert torch.equal(torch.rand(4, device="cuda", generator=generator), second)
    with pytest.raises(RuntimeError, match="multiple of 4"):
        generator.set_offset(3)


def test_replays_draw_what_eager_calls_would():
    x = torch.ones(100, device="cuda")

    def draw():
        return torch.cat([F.dropout(x), torch.randn_like(x), torch.randperm(9, device="cuda")])

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        static = draw()
    torch.manual_seed(3)
    expected = [draw(), draw()]
    torch.manual_seed(3)
    for wanted in expected:
        graph.replay()
        assert torch.equal(static, wanted)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (
            lambda: empty(2, dtype=torch.long).normal_(),
            "\"normal_kernel_cuda\" not implemented for 'Long'",
        ),
        (
            lambda: empty(2, dtype=torch.bool).geometric_(0.5),
            "\"geometric_cuda\" not implemented for 'Bool'",
        ),
        (
            lambda: torch.native_dropout(empty(2, dtype=torch.long), 0.5, True),
            '"fused_dropout" not implemented',
        ),
        (
            lambda: empty(2).bernoulli_(empty(2, dtype=torch.long)),
            "to have floating type, got Long",
        ),
        (lambda: empty(2).uniform_(2, 1), "found from=2 > to=1"),
        (lambda: empty(1).expand(4).normal_(), "more than one element of the written-to tensor"),
        (lambda: torch.randperm(3000, dtype=torch.half, device="cuda"), "greater than 2049"),
    ],
)
def test_bad_arguments_get_cudas_message(draw, message):
    with pytest.raises(RuntimeError, match=message):
        draw()
