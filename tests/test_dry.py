"""Dry runs: the same allocations as a real run, without its values, its time or its host memory."""

import json

import pytest
from processes import GHOSTGPU, HOST_PEAK, ROOT, emulated, finish, start


def dry(source, **env):
    return emulated(source, "--dry", "--races", "error", **env)


def test_small_values_are_real_and_control_flow_goes_on():
    source = f"""
        from torch import nn
        ids = torch.arange(5, device="cuda").flip(0).cumsum(0)
        model = nn.Sequential(nn.Embedding(50_000, 8192), nn.LayerNorm(8192), nn.Linear(8192, 50_000)).cuda()
        optimizer, scaler = torch.optim.AdamW(model.parameters()), torch.amp.GradScaler()
        for _ in range(2):
            with torch.autocast("cuda"):
                loss = nn.functional.cross_entropy(model(ids.repeat(100)), ids.repeat(100))
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        chosen = torch.multinomial(model(ids)[:, :9] * 0, 1)  # would assert, if its values were real
        print(ids.tolist(), scaler.get_scale(), loss.item(), int(optimizer.state[model[0].weight]["step"]))
        print(torch.cuda.max_memory_allocated() >> 30)
        print({HOST_PEAK} >> 30)
    """
    done = dry(source)
    values, on_device, on_host = done.stdout.splitlines()
    assert values == "[4, 7, 9, 10, 10] 65536.0 0.0 2"
    assert int(on_device) >= 12 and int(on_host) == 0
    assert "its values are not real" in done.stderr
    assert "may be off" not in done.stderr


def test_errors_about_shapes_are_still_raised():
    source = """
        import pytest
        x = torch.ones(1024, 1024, device="cuda")
        with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
            x @ x[1:]
        with pytest.raises(RuntimeError, match="normalized_shape"):
            torch.nn.functional.layer_norm(x, (5,))
        with pytest.raises(torch.AcceleratorError, match="index 9 is out of bounds"):
            torch.ones(2, device="cuda")[torch.tensor([9], device="cuda")]
    """
    dry(source)


def test_a_model_from_safetensors_generates_without_being_read(tmp_path):
    """The file is sparse: 4 GB of weights that take no room, unless something reads them."""
    source = f"""
        import json, transformers
        config = transformers.LlamaConfig(num_hidden_layers=8, vocab_size=32000, tie_word_embeddings=False)
        config.save_pretrained({str(tmp_path)!r})
        with torch.device("meta"):
            shapes = transformers.LlamaForCausalLM(config).state_dict()
        header, end = {{}}, 0
        for name, tensor in shapes.items():
            start, end = end, end + 2 * tensor.numel()
            header[name] = {{"dtype": "BF16", "shape": list(tensor.shape), "data_offsets": [start, end]}}
        text = json.dumps(header).encode().ljust(1 << 15)
        with open({str(tmp_path / "model.safetensors")!r}, "wb") as file:
            file.write(len(text).to_bytes(8, "little") + text)
            file.truncate(8 + len(text) + end)
        model = transformers.AutoModelForCausalLM.from_pretrained({str(tmp_path)!r}, dtype=torch.float16).cuda()
        tokens = model.generate(torch.tensor([[1, 5, 9]], device="cuda"), max_new_tokens=6, do_sample=True)
        print(tokens.shape[1], torch.cuda.memory_allocated() // end)
        print({HOST_PEAK} < 2 << 30)
    """
    done = dry(source)
    assert done.stdout == "9 1\nTrue\n"
    assert "may be off" in done.stderr


@pytest.mark.thorough
@pytest.mark.parametrize(
    "script", ["operator_memory.py", pytest.param("result_shapes.py", marks=pytest.mark.sweep)]
)
def test_operators_allocate_as_in_a_real_run(script):
    real, skipped = (
        [json.loads(line) for line in finish(process).stdout.splitlines() if line.startswith("{")]
        for process in [
            start([*GHOSTGPU, "run", *mode, ROOT / "tests/reference" / script])
            for mode in ([], ["--dry"])
        ]
    )
    # Each FFT library orders its dimensions in its own way.
    differing = [
        a["name"] for a, b in zip(real, skipped, strict=True) if a != b and "fft" not in a["name"]
    ]
    assert real and len(differing) <= 0.01 * len(real), differing


def test_a_small_sparse_tensor_with_a_large_result():
    source = """
        sparse = torch.sparse_coo_tensor([[0], [0]], [1.0], (2048, 4), device="cuda")
        print(*torch.sparse.mm(sparse, torch.ones(4, 512, device="cuda")).shape)
        print(*(sparse @ torch.ones(4, 512, device="cuda")).shape)
    """
    assert dry(source).stdout.split() == ["2048", "512"] * 2
