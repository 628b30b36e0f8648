"""A workload's training step in PyTorch."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from workload import Layer, Workload, median_call_us

VERSION: str = torch.__version__

LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mse": functional.mse_loss,
    "binary_crossentropy": functional.binary_cross_entropy_with_logits,
    "categorical_crossentropy": functional.cross_entropy,
    "sparse_categorical_crossentropy": lambda y, target: functional.cross_entropy(y, target.long()),
}


def module(layer: Layer, width: int) -> nn.Module:
    match layer["type"]:
        case "conv2d":
            pad = [(k - 1) // 2 if layer["padding"] == "same" else 0 for k in layer["kernel"]]
            return nn.Conv2d(
                width, layer["filters"], layer["kernel"], layer["stride"], pad, groups=layer.get("groups", 1)
            )
        case "conv2d_transpose":
            pad = [(k - s + 1) // 2 for k, s in zip(layer["kernel"], layer["stride"], strict=True)]
            extra = [s + 2 * p - k for k, s, p in zip(layer["kernel"], layer["stride"], pad, strict=True)]
            return nn.ConvTranspose2d(width, layer["filters"], layer["kernel"], layer["stride"], pad, extra)
        case "max_pool2d":
            return nn.MaxPool2d(layer["window"], layer["stride"])
        case "dense":
            return nn.Linear(width, layer["units"])
        case "embedding":
            return nn.Embedding(layer["vocabulary"], layer["units"])
        case "lstm":
            return nn.LSTM(width, layer["units"], batch_first=True)
        case "flatten":
            return nn.Flatten()
    return nn.Identity()


class Net(nn.Module):
    """Takes a batch of inputs and targets, and gives its loss."""

    def __init__(self, work: Workload) -> None:
        super().__init__()
        self.layers, self.outputs = work.layers, work.outputs
        self.activations = [work.activation(layer) for layer in work.layers]
        self.parts = nn.ModuleList(module(layer, work.input_width(layer)) for layer in work.layers)

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        values = dict(batch)
        for layer, part, activation in zip(self.layers, self.parts, self.activations, strict=True):
            inputs = [values[name] for name in layer["inputs"]]
            y = torch.cat(inputs, -1) if layer["type"] == "concat" else part(inputs[0])
            if layer["type"] == "lstm":
                y = y[0] if layer.get("return_sequences") else y[1][0][0]
            values[layer["name"]] = getattr(torch, activation)(y) if activation else y
        return sum(out["weight"] * LOSSES[out["loss"]](values[out["name"]], batch[out["name"]]) for out in self.outputs)


def as_cuda_graph(step: Callable[[], None]) -> Callable[[], None]:
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Callable[[], None] = graph.replay
    return replay


def time_layout(work: Workload, mode: str, where: str, layout: torch.memory_format) -> float:
    graphed = where == "cuda" and mode != "torch-eager"
    net = Net(work).to(where, memory_format=layout)
    data = {name: torch.from_numpy(array).to(where) for name, array in work.random_data().items()}
    for name, value in data.items():
        if value.dim() == 4:
            data[name] = value.permute(0, 3, 1, 2).contiguous(memory_format=layout)

    if work.optimizer == "adam":
        optimizer = torch.optim.Adam(net.parameters(), fused=True, capturable=graphed)
    else:
        optimizer = torch.optim.RMSprop(net.parameters(), 1e-3, 0.9, foreach=True, capturable=graphed)
    torch.compiler.reset()
    forward = torch.compile(net, dynamic=False) if mode == "torch-compile" else net
    order = torch.randperm(work.rows, device=where).view(-1, work.batch)
    cursor, total = torch.zeros(1, dtype=torch.long, device=where), torch.zeros((), device=where)

    def step() -> None:
        rows = order[cursor][0]
        cursor.add_(1).remainder_(len(order))
        optimizer.zero_grad()
        loss = forward({name: value[rows] for name, value in data.items()})
        loss.backward()
        optimizer.step()
        total.add_(loss.detach())

    return median_call_us(as_cuda_graph(step) if graphed else step, total.item)


def step_us(work: Workload, mode: str, device: str) -> float:
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high" if device == "gpu" else "highest")

    has_images = any(len(shape) == 3 for shape in work.shapes.values())
    layouts = [torch.channels_last] if has_images else []
    if mode != "torch-compile" or not has_images:
        layouts.append(torch.contiguous_format)
    return min(time_layout(work, mode, "cuda" if device == "gpu" else "cpu", layout) for layout in layouts)
