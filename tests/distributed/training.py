"""Each way of training in parallel ends with the weights that one process gets on the whole batch.

usage: torchrun ... training.py FOLDER
"""

import os
import sys

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group()
rank, size = dist.get_rank(), dist.get_world_size()
mesh = init_device_mesh("cuda", (size,))


def model(seed=0, normalised=False):
    torch.manual_seed(seed)
    middle = nn.BatchNorm1d(32) if normalised else nn.Identity()
    return nn.Sequential(nn.Linear(12, 32, bias=False), middle, nn.Tanh(), nn.Linear(32, 5)).cuda()


def train(network, splits_batch):
    optimizer = torch.optim.SGD(network.parameters(), lr=0.1, momentum=0.9)
    batches = torch.randn(4, 16, 12, generator=torch.Generator().manual_seed(1)).cuda()
    for batch in batches:
        network(batch.chunk(size)[rank] if splits_batch else batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    return network


def weights(network):
    state = get_model_state_dict(network, options=StateDictOptions(full_state_dict=True))
    return {name: value.cpu() for name, value in state.items()}


def sharded(network):
    for part in (network[0], network[3], network):
        fully_shard(part, mesh=mesh)
    return network


def split_layers(network):
    return parallelize_module(network, mesh, {"0": ColwiseParallel(), "3": RowwiseParallel()})


wanted = weights(train(model(), False))
assert not torch.allclose(wanted["0.weight"], model()[0].weight.cpu(), atol=1e-3)
ways = {
    # DDP takes the first rank's weights.
    "DDP": lambda: train(DistributedDataParallel(model(seed=rank)), True),
    "FSDP": lambda: train(
        FullyShardedDataParallel(model(), auto_wrap_policy=ModuleWrapPolicy([nn.Linear])), True
    ),
    "tensor parallelism": lambda: train(split_layers(model()), False),
    "fully_shard": lambda: train(sharded(model()), True),
}
for name, way in ways.items():
    trained = way()
    torch.testing.assert_close(
        weights(trained), wanted, msg=lambda text, name=name: f"{name}: {text}"
    )

checkpoint.save(trained.state_dict(), checkpoint_id=sys.argv[1])
restored = split_layers(model(seed=9))
checkpoint.load(restored.state_dict(), checkpoint_id=sys.argv[1])
torch.testing.assert_close(weights(restored), wanted)

synchronised = DistributedDataParallel(
    nn.SyncBatchNorm.convert_sync_batchnorm(model(normalised=True))
)
torch.testing.assert_close(
    weights(train(synchronised, True)), weights(train(model(normalised=True), False))
)

dist.destroy_process_group()
print(f"rank {rank} passed")
