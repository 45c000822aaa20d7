"""A training loop that knows nothing of the monitor. With the argument `graphs` it replays a graph."""

import json
import sys

import torch

STEPS = 50


def main() -> None:
    torch.manual_seed(0)
    nn = torch.nn
    model = nn.Sequential(
        nn.Conv2d(3, 32, 3, padding=1),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * 32 * 32, 1024),
        nn.ReLU(),
        nn.Linear(1024, 10),
    ).cuda()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    images = torch.empty(256, 3, 32, 32, device="cuda")
    labels = torch.randint(10, (256,), device="cuda")

    def step() -> None:
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimiser.step()

    run_step = step
    if sys.argv[1:] == ["graphs"]:
        with torch.cuda.stream(torch.cuda.Stream()):
            images.normal_()
            for _ in range(3):
                step()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
        run_step = graph.replay
    for _ in range(STEPS):
        images.copy_(torch.randn(images.shape))
        run_step()
    torch.cuda.synchronize()
    print(json.dumps({"steps": STEPS, "reserved_peak": torch.cuda.max_memory_reserved()}))


main()
