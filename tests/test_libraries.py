"""Other people's libraries, with their ordinary CUDA settings."""

import pytest
import torch
from processes import GHOSTGPU, LOOPBACK, ROOT, assert_no_false_alarm, emulated, run

pytestmark = pytest.mark.thorough
PROGRAMS = ROOT / "tests/distributed"


@pytest.fixture(autouse=True)
def _quietly(capfd):
    yield
    assert_no_false_alarm(capfd.readouterr().err)


def tiny_llama(**settings):
    import transformers

    torch.manual_seed(0)
    sizes = {
        "num_hidden_layers": 4,
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
    }
    return transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=99, **sizes | settings)
    )


def test_a_transformers_pipeline():
    from transformers import pipeline

    generate = pipeline("text-generation", "distilbert/distilgpt2")
    assert generate.device == torch.device("cuda:0")
    on_device = generate("The weather is", max_new_tokens=5, do_sample=False)
    assert on_device == pipeline("text-generation", "distilbert/distilgpt2", device="cpu")(
        "The weather is", max_new_tokens=5, do_sample=False
    )


@pytest.mark.parametrize(
    "options",
    [{"num_beams": 3}, {"cache_implementation": "static"}, {"cache_implementation": "offloaded"}],
)
def test_generation_agrees_with_the_cpu(options):
    model, prompt = tiny_llama().eval(), torch.tensor([[5, 9, 7]])
    on_cpu = {name: value for name, value in options.items() if name == "num_beams"}
    wanted = model.generate(prompt, max_new_tokens=6, **on_cpu)
    assert (
        model.cuda().generate(prompt.cuda(), max_new_tokens=6, **options).tolist()
        == wanted.tolist()
    )


def test_device_map_splits_a_model_by_each_cards_memory(tmp_path):
    pytest.importorskip("accelerate")
    model = tiny_llama(hidden_size=512, intermediate_size=2048, num_hidden_layers=20).eval()
    model.save_pretrained(tmp_path)
    source = f"""
        import transformers
        taken = torch.empty(torch.cuda.mem_get_info(0)[0] - (100 << 20), dtype=torch.int8, device=0)
        model = transformers.AutoModelForCausalLM.from_pretrained({str(tmp_path)!r}, device_map="auto")
        del taken
        print(*(sum(p.nbytes for p in model.parameters() if p.get_device() == i) >> 20 for i in (0, 1)))
        print(model(torch.tensor([[5, 9, 7]], device=model.device)).logits.argmax(2).tolist())
    """
    sizes, tokens = emulated(source, "--gpus", "a100,t4", "--races", "error").stdout.splitlines()
    first, second = map(int, sizes.split())
    assert 0 < first < 100 < second
    assert tokens == str(model(torch.tensor([[5, 9, 7]])).logits.argmax(2).tolist())


def test_accelerate_and_peft_train_a_lora():
    accelerate = pytest.importorskip("accelerate")
    peft = pytest.importorskip("peft")

    accelerator = accelerate.Accelerator(mixed_precision="fp16")
    model = peft.get_peft_model(
        tiny_llama(), peft.LoraConfig(target_modules="all-linear", lora_dropout=0.1)
    )
    batches = torch.utils.data.DataLoader(
        torch.arange(16).repeat(40, 1), batch_size=4, pin_memory=True
    )
    model, optimizer, batches = accelerator.prepare(
        model, torch.optim.AdamW(model.parameters(), 1e-2), batches
    )
    losses = []
    for batch in batches:
        losses.append(model(batch, labels=batch).loss)
        accelerator.backward(losses[-1])
        optimizer.step()
        optimizer.zero_grad()
    accelerate.state.AcceleratorState._reset_state(True)
    assert losses[-1].is_cuda and losses[-1] < 0.9 * losses[0]


@pytest.mark.parametrize(
    "name", ["resnet18", "efficientnet_b0", "vit_tiny_patch16_224", "convnext_atto"]
)
@torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
def test_timm(name):
    timm = pytest.importorskip("timm")

    torch.manual_seed(0)
    model, images = timm.create_model(name).eval(), torch.randn(2, 3, 224, 224)
    wanted = model(images)
    model, images = model.cuda().to(memory_format=torch.channels_last), images.cuda()
    torch.testing.assert_close(model(images).cpu(), wanted, atol=1e-4, rtol=1e-3)
    with torch.autocast("cuda", torch.bfloat16):
        model.train()(images).square().mean().backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_sentence_transformers():
    library = pytest.importorskip("sentence_transformers")

    model, texts = (
        library.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2"),
        ["a cat", "a long sentence about dogs"],
    )
    on_device = model.encode(texts, convert_to_tensor=True)
    assert on_device.is_cuda
    torch.testing.assert_close(
        on_device.cpu(), model.cpu().encode(texts, convert_to_tensor=True), atol=1e-4, rtol=0
    )


def test_a_diffusers_pipeline_in_half_precision_and_with_offloading():
    diffusers = pytest.importorskip("diffusers")

    torch.manual_seed(0)
    blocks = {"block_out_channels": (8, 16), "norm_num_groups": 4, "layers_per_block": 1}
    unet = diffusers.UNet2DConditionModel(
        8,
        cross_attention_dim=16,
        attention_head_dim=2,
        **blocks,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
    )
    vae = diffusers.AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 2,
        up_block_types=["UpDecoderBlock2D"] * 2,
        **blocks,
    )
    scheduler = diffusers.DDIMScheduler(steps_offset=1, clip_sample=False)
    pipeline = diffusers.StableDiffusionPipeline(
        vae, None, None, unet, scheduler, None, None, requires_safety_checker=False
    )
    prompt, noise = torch.randn(1, 5, 16), torch.randn(1, 4, 8, 8)

    def paint(dtype):
        texts = {"prompt_embeds": prompt.to(dtype), "negative_prompt_embeds": -prompt.to(dtype)}
        return (
            pipeline(**texts, latents=noise.to(dtype), num_inference_steps=3, output_type="pt")
            .images.float()
            .cpu()
        )

    wanted = paint(torch.float32)
    pipeline.to("cuda", torch.float16)
    torch.testing.assert_close(paint(torch.float16), wanted, atol=0.05, rtol=0)
    pipeline.enable_model_cpu_offload()
    torch.testing.assert_close(paint(torch.float16), wanted, atol=0.05, rtol=0)


ACCELERATE = [
    "-m",
    "accelerate.commands.launch",
    "--multi_gpu",
    "--num_processes=2",
    "--rdzv_backend=c10d",
    "--main_process_ip=127.0.0.1",
    "--main_process_port=0",
]


@pytest.mark.parametrize(
    ("launcher", "library", "ranks"),
    [
        ([], "transformers", 1),
        (ACCELERATE, "transformers", 2),
        pytest.param([], "lightning", 2, marks=pytest.mark.sweep),
    ],
    ids=["Trainer with DataParallel", "Trainer under accelerate launch", "Lightning"],
)
def test_a_trainer_on_two_devices(launcher, library, ranks, tmp_path):
    pytest.importorskip("lightning" if library == "lightning" else "accelerate")
    command = [
        *GHOSTGPU,
        "run",
        "--gpus",
        "2",
        "--races",
        "error",
        *launcher,
        PROGRAMS / "trainers.py",
        library,
        tmp_path,
    ]
    done = run(command, **LOOPBACK)
    assert done.stdout.count("learnt on 2 devices") == ranks
    assert_no_false_alarm(done.stderr)
