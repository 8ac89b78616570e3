"""The kernels against PyTorch's own CUDA code, in all but their values."""

import pytest
from processes import plain_environment
from reference import launcher
from reference.compare import differences, figures

pytestmark = pytest.mark.skipif(not launcher.AVAILABLE, reason="needs a CUDA build of PyTorch")


@pytest.mark.parametrize("script", ["random_operators.py", "result_layouts.py"])
def test_offsets_allocations_and_layouts(script):
    found = differences(figures(script, env=plain_environment()))
    assert [text for difference, text in found if difference] == []
