"""ghostgpu against PyTorch's own CUDA code."""

import sys

import pytest
from processes import ROOT, plain_environment, run
from reference import launcher
from reference.compare import CAPABILITIES, differences, figures
from reference.training_memory import FOR_DRY_RUNS, WORKLOADS

pytestmark = pytest.mark.skipif(not launcher.AVAILABLE, reason="needs a CUDA build of PyTorch")

OPTIONS = [
    "",
    "max_split_size_mb:32",
    "roundup_power2_divisions:[4:1,16:2,>:8]",
    "garbage_collection_threshold:0.5",
    "expandable_segments:True",
]


def assert_agree(pairs, tolerance=0):
    assert [text for difference, text in differences(pairs) if difference > tolerance][:5] == []


@pytest.mark.parametrize(("seed", "option"), list(enumerate(OPTIONS)))
def test_every_counter_along_a_random_walk(seed, option):
    assert_agree(
        figures(
            "allocator_walk.py", str(seed), env=plain_environment(PYTORCH_CUDA_ALLOC_CONF=option)
        )
    )


@pytest.mark.sweep
def test_training_memory():
    assert_agree(figures("training_memory.py", *WORKLOADS, env=plain_environment()), 0.01)


def test_training_memory_in_a_dry_run():
    names = [*WORKLOADS, *FOR_DRY_RUNS]
    assert_agree(figures("training_memory.py", *names, env=plain_environment(), dry=True), 0.01)


def test_the_peaks_of_some_operators():
    some = r"^(median|aminmax|cdist|topk|sort|unfold|index_put|nn.functional.interpolate.bilinear)$"
    run([sys.executable, ROOT / "tests/peak_sweep.py", "12", some])


def test_each_operators_allocations_in_order():
    pairs = figures("operator_memory.py", env=plain_environment())
    # CUB's own counters are the one buffer that is estimated.
    sorting = [
        pair for pair in pairs if pair[0]["name"].startswith(("sort", "embedding many", "index"))
    ]
    assert_agree([pair for pair in pairs if pair not in sorting])
    assert_agree(sorting, 0.25)


@pytest.mark.parametrize("card", CAPABILITIES)
def test_the_attention_kernel_and_workspace_of_a_card(card):
    assert_agree(figures("card_choices.py", card=card, env=plain_environment()))


@pytest.mark.parametrize(
    "mode", ["float16", pytest.param("deterministic", marks=pytest.mark.sweep)]
)
def test_dtypes_strides_and_errors_of_pytorchs_samples(mode):
    run([sys.executable, ROOT / "tests/reference_sweep.py", mode, "1"])


@pytest.mark.parametrize("script", ["device_errors.py", "dtype_errors.py", "out_of_memory.py"])
def test_errors_word_for_word(script):
    assert_agree(figures(script, env=plain_environment()))


def test_what_graphs_keep_for_their_generators():
    assert_agree(figures("graph_memory.py", env=plain_environment()))


def test_which_calls_make_the_host_wait():
    assert_agree(figures("hidden_waits.py", env=plain_environment()))


def test_shapes_layouts_and_settings_that_cuda_refuses():
    assert_agree(figures("shape_errors.py", card="h100", env=plain_environment()))


def test_how_some_changed_calls_end():
    some = (
        r"^(mm|mv|dot|index_select|scatter_reduce.prod|nn.functional.(interpolate.bi|layer_norm))"
    )
    run([sys.executable, ROOT / "tests/mutation_sweep.py", "40", "t4", some])
