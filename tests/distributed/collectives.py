"""Every collective, against what it should give. Run it under torchrun, with one device a rank."""

import datetime
import os
import warnings

import pytest
import torch
import torch.distributed as dist
from ghostgpu import RaceError
from torch.distributed import ReduceOp
from torch.distributed import _functional_collectives as functional
from torch.distributed.device_mesh import init_device_mesh

warnings.simplefilter("ignore", FutureWarning)
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl", device_id=torch.device("cuda", torch.cuda.current_device()))
rank, size = dist.get_rank(), dist.get_world_size()
after, before = (rank + 1) % size, (rank - 1) % size


def of(owner, count=2, dtype=torch.float32):
    return (torch.arange(count, device="cuda") + 10 * owner + 1).to(dtype)


def blank(count=2):
    return torch.zeros(count, device="cuda")


def same(got, wanted):
    torch.testing.assert_close(got, wanted)


def stacked(count=2, dtype=torch.float32):
    return torch.stack([of(owner, count, dtype) for owner in range(size)])


def test_reductions():
    assert dist.is_nccl_available() and dist.get_backend() == "nccl"
    assert isinstance(dist.group.WORLD._get_backend(torch.device("cuda")), dist.ProcessGroupNCCL)
    folds = {"SUM": torch.sum, "AVG": torch.mean, "MAX": torch.amax, "MIN": torch.amin}
    for name, fold in (folds | {"PRODUCT": torch.prod}).items():
        for dtype in torch.float32, torch.bfloat16:
            x = of(rank, dtype=dtype)
            dist.all_reduce(x, getattr(ReduceOp, name))
            same(x, fold(stacked(dtype=dtype), 0))
    for dtype in torch.int64, torch.complex64:
        x = of(rank, dtype=dtype)
        dist.all_reduce(x)
        same(x, stacked(dtype=dtype).sum(0))
    x = torch.tensor([rank == 0, False, True], device="cuda")
    dist.all_reduce(x)
    assert x.view(torch.uint8).tolist() == [1, 0, 1]
    x = of(rank)
    dist.all_reduce(x, dist._make_nccl_premul_sum(0.5))
    same(x, stacked().sum(0) / 2)
    x = torch.full((1,), 60000, dtype=torch.half, device="cuda")
    dist.all_reduce(x, ReduceOp.AVG)
    assert x.isfinite().all()
    x = of(rank)
    dist.reduce(x, 1)
    same(x, stacked().sum(0) if rank == 1 else of(rank))
    x, whole = blank(), of(rank, 2 * size)
    dist.reduce_scatter_tensor(x, whole)
    same(x, stacked(2 * size).sum(0).view(size, 2)[rank])
    dist.reduce_scatter(x, list(whole.chunk(size)), ReduceOp.MAX)
    same(x, of(size - 1, 2 * size).view(size, 2)[rank])
    same(whole, of(rank, 2 * size))


def test_moves():
    x = of(rank)
    dist.broadcast(x, 1)
    same(x, of(1))
    parts = [blank(owner + 1) for owner in range(size)]
    dist.all_gather(parts, of(rank, rank + 1))
    same(parts, [of(owner, owner + 1) for owner in range(size)])
    whole = blank(2 * size).view(size, 2)
    whole[rank] = of(rank)
    dist.all_gather_into_tensor(whole, whole[rank])
    same(whole, stacked())
    parts = [blank() for _ in range(size)] if rank == 1 else None
    dist.gather(of(rank), parts, 1)
    same(parts, list(stacked()) if rank == 1 else None)
    dist.scatter(x, parts, 1)
    same(x, of(rank))
    parts = [blank(1) for _ in range(size)]
    dist.all_to_all(parts, list(of(rank, size).chunk(size)))
    same(torch.cat(parts), stacked(size)[:, rank])
    x, counts = blank(rank * size), list(range(size))
    dist.all_to_all_single(x, blank(sum(counts)) + rank, [rank] * size, counts)
    assert x.tolist() == [owner for owner in range(size) for _ in range(rank)]
    objects = [None] * size
    dist.all_gather_object(objects, "x" * rank)
    assert objects == ["x" * owner for owner in range(size)]
    dist.barrier()


def test_point_to_point():
    x = blank()
    dist.send(of(rank), after)
    dist.recv(x, before)
    same(x, of(before))
    operations = [dist.P2POp(dist.irecv, x, after), dist.P2POp(dist.isend, of(rank + 5), before)]
    for work in dist.batch_isend_irecv(operations):
        work.wait()
    same(x, of(after + 5))
    x, transposed = blank(4), of(rank, 4).view(2, 2).T
    for work in dist.batch_isend_irecv(
        [dist.P2POp(dist.irecv, x, rank), dist.P2POp(dist.isend, transposed, rank)]
    ):
        work.wait()
    same(x, of(rank, 4))


def test_asynchronous_work_does_not_block_the_host():
    store, x = dist.distributed_c10d._get_default_store(), of(rank)
    if rank:
        store.wait(["started"], datetime.timedelta(seconds=60))
    work = dist.all_reduce(x, async_op=True)
    if not rank:
        assert not work.is_completed()
        store.set("started", "")
    torch.cuda.synchronize()  # as good as wait()
    assert work.is_completed()
    same(x, stacked().sum(0))
    doubled = dist.all_reduce(of(rank), async_op=True).get_future().then(lambda f: f.value()[0] * 2)
    same(doubled.wait(), 2 * x)
    dist.all_reduce(of(rank), async_op=True)  # its block is reused, which is no race
    same(of(0) + 1, of(0) + 1)


def test_a_result_used_before_wait_is_a_race():
    x = of(rank)
    work = dist.all_reduce(x, async_op=True)
    with pytest.raises(RaceError, match=r"c10d::allreduce_(?s:.*)collectives\.py(?s:.*)wait\(\)"):
        x + 1
    work.wait()
    same(x, stacked().sum(0))


def test_groups_and_meshes():
    pair, x = dist.new_group([0, size - 1]), of(rank)
    if rank in (0, size - 1):
        dist.all_reduce(x, group=pair)
        same(x, of(0) + of(size - 1))
    mesh = init_device_mesh("cuda", (size // 2, 2), mesh_dim_names=("outer", "inner"))
    same(functional.all_reduce(of(rank), "sum", mesh["inner"]).wait(), of(rank) + of(rank ^ 1))
    gloo, x, on_host = dist.new_group(backend="gloo"), of(rank), torch.ones(1)
    dist.all_reduce(x, group=gloo)
    dist.all_reduce(on_host, group=gloo)
    same((x, on_host.item()), (stacked().sum(0), float(size)))
    first, second = of(rank), of(rank, 3)
    with dist._coalescing_manager(device=first.device):
        dist.all_reduce(first)
        dist.all_reduce(second)
    same((first, second), (stacked().sum(0), stacked(3).sum(0)))


def test_a_collective_in_a_graph():
    x, graph = blank(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = x + rank
        dist.all_reduce(y)
    for value in 1, 2:
        x.fill_(value)
        graph.replay()
        assert y.tolist() == [value * size + sum(range(size))] * 2


def test_nccls_rules():
    with pytest.raises(RuntimeError, match="No backend type associated with device type cpu"):
        dist.all_reduce(torch.ones(1))
    with pytest.raises(ValueError, match="must be contiguous"):
        dist.all_reduce(blank(4)[::2])
    with pytest.raises(ValueError, match="BAND with NCCL"):
        dist.all_reduce(blank().int(), ReduceOp.BAND)
    with pytest.raises(ValueError, match="world_size times"):
        dist.all_gather_into_tensor(blank(1), blank())


for name, test in list(globals().items()):
    if name.startswith("test_"):
        test()
dist.destroy_process_group()
print(f"rank {rank} passed")
