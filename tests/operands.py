"""Seeded random operands, and the comparison of one call on the device with the CPU."""

import math
import random
import warnings

import torch

INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
REALS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
DTYPES = [torch.bool, *INTEGERS, *REALS]
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, math.inf, -math.inf, math.nan]


class Chance(random.Random):
    """The source of one test's cases. Its seed is the test's name."""

    def __init__(self, name):
        super().__init__(name)
        self.generator = torch.Generator().manual_seed(self.getrandbits(32))

    def dtype(self, among=DTYPES):
        return self.choice(among if self.random() < 0.6 else [torch.float32, *among[-2:]])

    def shape(self, rank=None, empty=True):
        """Mostly small; now and then empty, or long enough for several tiles and threads."""
        rank = self.randint(0, 4) if rank is None else rank
        sizes = [self.choice([1, 1, 2, 3, 4, 5]) for _ in range(rank)]
        luck = self.random()
        if sizes and luck < 0.25:
            length = self.choice([17, 40, 130, 1100, 70000 // math.prod(sizes)])
            sizes[self.randrange(rank)] = min(length, 150000 // math.prod(sizes))
        elif sizes and luck > 0.94 and empty:
            sizes[self.randrange(rank)] = 0
        return sizes

    def broadcastable(self, shape):
        if self.random() < 0.5:
            return shape
        return [size if self.random() < 0.7 else 1 for size in shape[self.randint(0, len(shape)) :]]

    def values(self, count, dtype, special):
        if not dtype.is_floating_point:
            limits = torch.iinfo(torch.uint8 if dtype == torch.bool else dtype)
            low, high = (limits.min, limits.max) if special else (max(limits.min, -4), 5)
            high = 2 if dtype == torch.bool else high
            return torch.randint(low, high, [count], generator=self.generator).to(dtype)
        values = 3 * torch.randn(count, dtype=torch.float64, generator=self.generator)
        for _ in range(self.randint(1, 6) if special and count else 0):
            values[self.randrange(count)] = self.choice(SPECIAL)
        return values.to(dtype)

    def tensor(self, shape, dtype, special=None, repeats=True):
        """A view with its axes in any order, and perhaps gaps, an offset or repeated items."""
        order = list(reversed(range(len(shape))))
        if self.random() < 0.5:
            self.shuffle(order)
        odd = self.random() < 0.4
        strides, span = [0] * len(shape), 1
        for axis in order:
            if not (odd and repeats and self.random() < 0.15):
                strides[axis] = span * (self.choice([1, 1, 2]) if odd else 1)
                span = strides[axis] * max(shape[axis], 1)
        offset = self.randint(0, 3) if odd else 0
        special = self.random() < 0.4 if special is None else special
        return self.values(span + offset, dtype, special).as_strided(shape, strides, offset)

    def scalar(self):
        return self.choice([0, 1, 2, -3, 300, True, 0.1, 0.5, -2.5, math.inf, math.nan])


def whole(tensor):
    """Return all of the storage that `tensor` views."""
    return tensor.as_strided([tensor.untyped_storage().nbytes() // tensor.itemsize], [1], 0)


def moved(arguments, device):
    """Copy the tensors among `arguments`, keeping their geometry and what they share."""
    storages = {}

    def move(value):
        if isinstance(value, list):
            return [move(item) for item in value]
        if not isinstance(value, torch.Tensor):
            return value
        key = value.untyped_storage()._cdata
        if key not in storages:
            storages[key] = whole(value).to(device, copy=True)
        return storages[key].as_strided(value.shape, value.stride(), value.storage_offset())

    return [move(value) for value in arguments]


def describe(value):
    if isinstance(value, list):
        return [describe(item) for item in value]
    if isinstance(value, torch.Tensor):
        return f"{value.dtype}{list(value.shape)} by {value.stride()} +{value.storage_offset()}"
    return value


def assert_near(got, expected, ulps, scale):
    """Allow `ulps` roundings of the expected value, or of `scale` if that is larger."""
    error = ulps * torch.finfo(got.dtype).eps if got.is_floating_point() else 0
    torch.testing.assert_close(got.cpu(), expected, rtol=error, atol=error * scale, equal_nan=True)


def compare(function, *arguments, ulps=0, scale=1.0, strides=True, oracle=None):
    """Require the CPU's results and writes, or its error. Return whether there were results.

    `oracle` gives the values in its place, where the CPU's own are less exact than a GPU's.
    """
    on_host, on_device = moved(arguments, "cpu"), moved(arguments, "cuda")
    # The CPU converts operands of mixed dtypes first, which changes the layouts that it goes by.
    dtypes = {value.dtype for value in arguments if isinstance(value, torch.Tensor)}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                expected = function(*on_host)
            except (RuntimeError, IndexError) as refusal:
                return _also_refuses(function, on_device, refusal)
            got = function(*on_device)
        exact = oracle(*arguments).to(expected.dtype) if oracle else None
        pairs = zip(got, expected, strict=True) if isinstance(got, tuple) else [(got, expected)]
        for ours, theirs in pairs:
            assert ours.is_cuda
            assert_near(ours, theirs if exact is None else exact, ulps, scale)
            if (
                strides
                and ours.numel()
                and len(dtypes) == 1
                and ours.dtype in (*dtypes, torch.bool)
            ):
                assert ours.stride() == theirs.stride()
        for ours, theirs in zip(on_device, on_host, strict=True):
            if isinstance(ours, torch.Tensor):
                if theirs is expected and oracle:
                    theirs.copy_(exact)
                assert_near(whole(ours), whole(theirs), ulps, scale)
    except Exception as error:
        raise AssertionError(f"for {describe(list(arguments))}") from error
    return True


def _also_refuses(function, arguments, refusal):
    try:
        function(*arguments)
    except (RuntimeError, IndexError):
        return False
    # CUDA has some kernels that the CPU lacks.
    assert "not implemented for" in str(refusal), f"the CPU said: {refusal}"
    return False


def cases(name, count=120):
    """Yield one seeded source `count` times."""
    return [Chance(name)] * count
