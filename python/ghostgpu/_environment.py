"""The environment variables through which a process and its children get their devices."""

import os
import re

from ghostgpu import _build, _cards, _core

RACE_MODES = ("off", "warn", "error")  # in the core's order
COMPILE_MODES = ("inductor", "eager")
CLOCKS = ("host", "card")
STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_startup")
NVIDIA_FOLDER = os.path.join(os.path.dirname(os.path.abspath(_core.__file__)), "_nvidia")


def _first_on(variable: str, folder: str, default: str = "") -> dict[str, str]:
    given = os.environ.get(variable, default)
    others = [path for path in given.split(os.pathsep) if given and path != folder]
    return {variable: os.pathsep.join([folder, *others])} if os.path.isdir(folder) else {}


def last_on(variable: str, folder: str) -> dict[str, str]:
    others = [path for path in os.environ.get(variable, "").split(os.pathsep) if path]
    return {variable: os.pathsep.join(dict.fromkeys([*others, folder]))}


def _for_nvcc() -> dict[str, str]:
    """Make nvcc build what we can run and report on."""
    if not os.path.isdir(NVIDIA_FOLDER):
        return {}
    given = os.environ.get("NVCC_APPEND_FLAGS", "")
    link = os.path.join(NVIDIA_FOLDER, "link")
    flags = f'-cudart shared -lineinfo --no-compress -L"{link}"'
    return {
        "NVCC_APPEND_FLAGS": given if flags in given else f"{given} {flags}".strip(),
        # The host's compiler links PyTorch's extensions, and PyPI's toolkit has no libcudart.so.
        **last_on("LIBRARY_PATH", link),
        "PYCUDA_CACHE_DIR": str(_build.cache_path() / "pycuda"),
        "TORCH_EXTENSIONS_DIR": str(_build.cache_path() / "extensions" / _build.environment_key()),
    }


def _for_compilers() -> dict[str, str]:
    """Make Triton and Inductor build for us, and keep all of that away from a real card."""
    ptxas = os.path.join(NVIDIA_FOLDER, "triton", "ptxas")
    if not os.path.exists(ptxas):
        return {"TRITON_INTERPRET": os.environ.get("TRITON_INTERPRET", "1")}
    # The tag is for a program that names Inductor's cache itself.
    tag = os.environ.get("TORCH_COMPILE_CACHE_KEY_TAG", "").removesuffix("ghostgpu") + "ghostgpu"
    return {
        "TRITON_PTXAS_PATH": ptxas,
        "TRITON_PTXAS_BLACKWELL_PATH": ptxas,
        "TRITON_LIBCUDA_PATH": os.path.join(NVIDIA_FOLDER, "lib"),
        "TRITON_CACHE_DIR": str(_build.cache_path() / "triton"),
        "TORCHINDUCTOR_CACHE_DIR": str(_build.cache_path() / "inductor"),
        "TORCH_COMPILE_CACHE_KEY_TAG": tag,
        "TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER": "0",  # it goes through NVIDIA's runtime
    }


def compile_mode() -> str:
    mode = os.environ.get("GHOSTGPU_COMPILE") or COMPILE_MODES[0]
    if mode not in COMPILE_MODES:
        raise ValueError(f"GHOSTGPU_COMPILE must be inductor or eager, not {mode!r}")
    return mode


def shake_seed() -> int | None:
    text = os.environ.get("GHOSTGPU_SHAKE", "")
    if text and not (text.isascii() and text.isdigit() and len(text) < 20):
        raise ValueError(
            f"the seed to shake with must be a whole number of up to 19 digits, not {text!r}"
        )
    return int(text) if text else None


def compute_device() -> str | None:
    """Return the device that gets large work; None for the host."""
    name = os.environ.get("GHOSTGPU_COMPUTE", "").strip().lower()
    if name and not re.fullmatch(r"(?!cuda|meta)[a-z]\w*(:\d{1,2})?", name, re.ASCII):
        raise ValueError(
            f"the device to compute on must be host, or a real one such as mps, not {name!r}"
        )
    return None if name in ("", "host", "cpu") else name


def _clock() -> str:
    clock = os.environ.get("GHOSTGPU_CLOCK") or CLOCKS[0]
    if clock not in CLOCKS:
        raise ValueError(f"GHOSTGPU_CLOCK must be host or card, not {clock!r}")
    network = os.environ.get("GHOSTGPU_NETWORK")
    if network and not (re.fullmatch(r"\d{1,9}(\.\d+)?", network) and float(network)):
        raise ValueError(f"GHOSTGPU_NETWORK must be a node's Gbit/s, such as 400, not {network!r}")
    return clock


def _search_path() -> dict[str, str]:
    """Our programs come first. An nvcc from PyPI, which is on no path by itself, comes last."""
    found = _first_on("PATH", os.path.join(NVIDIA_FOLDER, "bin"), os.defpath)
    packages = os.path.dirname(os.path.dirname(NVIDIA_FOLDER))
    toolkit = os.path.join(packages, "nvidia", "cu13", "bin")
    if found and os.path.exists(os.path.join(toolkit, "nvcc")) and toolkit not in found["PATH"]:
        found["PATH"] += os.pathsep + toolkit
    return found


def variables(
    gpus: str | int | None, memory: str | int | None, races: str | None, is_job: bool = False
) -> dict[str, str]:
    """Return the variables for a choice of devices. What is None comes from the environment.

    A job may have more cards than one machine.
    """

    def given(value: str | int | None, name: str) -> str | None:
        if value is None:
            return os.environ.get(name) or None
        if not str(value).strip():
            raise ValueError(f"{name.removeprefix('GHOSTGPU_').lower()} is empty")
        return str(value).encode(errors="replace").decode()

    shake_seed()
    compute_device()
    races = given(races, "GHOSTGPU_RACES") or "warn"
    if races not in RACE_MODES:
        raise ValueError(f"races must be warn, error or off, not {races!r}")
    cards = _cards.read_files(given(gpus, "GHOSTGPU_GPUS") or "")
    cards, size = _core.normalize(cards, given(memory, "GHOSTGPU_MEMORY"), is_job)
    return {
        "GHOSTGPU_GPUS": cards,
        "GHOSTGPU_MEMORY": str(size or ""),
        "GHOSTGPU_RACES": races,
        "GHOSTGPU_COMPILE": compile_mode(),
        "GHOSTGPU_CLOCK": _clock(),
        # transformers would download machine code.
        "USE_HUB_KERNELS": os.environ.get("USE_HUB_KERNELS", "0"),
        **_for_compilers(),
        **_first_on("PYTHONPATH", STARTUP_FOLDER),
        **_search_path(),
        **_for_nvcc(),
        **_first_on("LD_LIBRARY_PATH", os.path.join(NVIDIA_FOLDER, "lib")),
    }


def new_run() -> dict[str, str]:
    """Return the variable that makes processes share their cards with each other and nobody else."""
    return {"GHOSTGPU_RUN": os.urandom(8).hex()}


def own_run() -> dict[str, str]:
    """Return new_run(), but the same for the workers of one torchrun that each enable ghostgpu."""
    if "TORCHELASTIC_RUN_ID" in os.environ and "GHOSTGPU_RUN" not in os.environ:
        return {"GHOSTGPU_RUN": f"torchrun-{os.getppid()}"}
    return new_run()
