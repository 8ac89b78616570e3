"""Print how NCCL's calls end on one card, with one rank and with two, a JSON line each."""

import datetime
import json
import os
import signal
import tempfile

import torch
import torch.distributed as dist

DTYPES = """bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64 complex32
    complex64 complex128 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e8m0fnu""".split()  # noqa: SIM905
REDUCTIONS = "SUM", "AVG", "PRODUCT", "MIN", "MAX", "BAND", "BOR", "BXOR"


def attempt(name, function, *arguments, **options):
    line = {"name": name, "outcome": "ok"}
    try:
        function(*arguments, **options)
        torch.cuda.synchronize()
    except Exception as error:
        line |= {"outcome": type(error).__name__, "why": str(error)[:400]}
    if not RANK:
        print("\n" + json.dumps(line), flush=True)


def zeros(dtype="float32", count=4):
    return torch.zeros(count * 16, dtype=torch.uint8, device="cuda").view(getattr(torch, dtype))[
        :count
    ]


def alone(join):
    join()
    for dtype in DTYPES:
        x, y = zeros(dtype), zeros(dtype)
        for name in REDUCTIONS:
            attempt(f"all_reduce {name} {dtype}", dist.all_reduce, x, getattr(dist.ReduceOp, name))
        attempt(f"premultiplied {dtype}", dist.all_reduce, x, dist._make_nccl_premul_sum(2.0))
        attempt(f"reduce {dtype}", dist.reduce, x, 0)
        attempt(f"broadcast {dtype}", dist.broadcast, x, 0)
        attempt(f"all_gather {dtype}", dist.all_gather, [y], x)
        attempt(f"all_gather_into_tensor {dtype}", dist.all_gather_into_tensor, y, x)
        attempt(f"reduce_scatter_tensor {dtype}", dist.reduce_scatter_tensor, y, x)
        attempt(f"all_to_all_single {dtype}", dist.all_to_all_single, y, x)
        attempt(f"gather {dtype}", dist.gather, x, [y])
        attempt(f"scatter {dtype}", dist.scatter, y, [x])
    odd = {"cpu": torch.zeros(4), "gaps": zeros(count=8)[::2], "transposed": zeros().view(2, 2).t()}
    odd |= {"empty": zeros(count=0), "longer": zeros(count=5), "half": zeros("float16")}
    for name, x in (
        odd | {"sparse": zeros().to_sparse(), "expanded": zeros(count=1).expand(4)}
    ).items():
        attempt(f"all_reduce {name}", dist.all_reduce, x)
        attempt(f"broadcast {name}", dist.broadcast, x, 0)
        for call in dist.all_gather_into_tensor, dist.reduce_scatter_tensor:
            attempt(f"{call.__name__} from {name}", call, zeros(), x)
            attempt(f"{call.__name__} into {name}", call, x, zeros())
        attempt(f"all_gather from {name}", dist.all_gather, [zeros()], x)
    attempt("broadcast from no rank", dist.broadcast, zeros(), 1)
    attempt("after these", dist.all_reduce, zeros())


def sharing(join):
    attempt("two ranks join", join)
    attempt("two ranks' barrier", dist.barrier)
    attempt("two ranks' next call", dist.all_reduce, zeros())
    attempt("two ranks leave", dist.destroy_process_group)


def sharing_sends(join):
    join()
    attempt("two ranks' send", dist.recv if RANK else dist.send, zeros(), 1 - RANK)


def sharing_bound(join):
    attempt("two bound ranks join", join, device_id=torch.device("cuda:0"))


def aborted(join):
    join(device_id=torch.device("cuda:0"))
    attempt("a bound group", dist.all_reduce, zeros())
    attempt("a barrier on another card", dist.barrier, device_ids=[1])
    dist.group.WORLD.abort()
    attempt("an aborted group", dist.all_reduce, zeros())
    attempt("an aborted group's barrier", dist.barrier)


os.environ["NCCL_SOCKET_IFNAME"] = os.environ["GLOO_SOCKET_IFNAME"] = "lo"
for program, size in (alone, 1), (aborted, 1), (sharing, 2), (sharing_sends, 2), (sharing_bound, 2):
    with tempfile.TemporaryDirectory() as folder:
        children = []
        for RANK in range(size):
            if not (child := os.fork()):
                signal.alarm(40)
                group = {
                    "rank": RANK,
                    "world_size": size,
                    "timeout": datetime.timedelta(seconds=20),
                }
                try:
                    program(
                        lambda group=group, **more: dist.init_process_group(
                            "nccl", f"file://{folder}/store", **group, **more
                        )
                    )
                except Exception as error:
                    print(
                        json.dumps({"name": program.__name__, "outcome": repr(error)}), flush=True
                    )
                os._exit(0)
            children.append(child)
        ends = [os.waitpid(child, 0)[1] for child in children]
        print(json.dumps({"name": f"{program.__name__} ends", "outcome": str(ends)}), flush=True)
