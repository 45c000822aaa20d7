"""A training loop that keeps each step's output. It prints PyTorch's own figures, as JSON.

Usage: loop.py DEVICE
"""

import json
import sys

import torch


def train(device: str, steps: int) -> list[torch.Tensor]:
    layers = [torch.nn.Linear(512, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 512)]
    model = torch.nn.Sequential(*layers).to(device)
    optimiser = torch.optim.Adam(model.parameters())
    kept = []
    for step in range(steps):
        output = model(torch.randn(256 + step, 512, device=device))
        output.square().mean().backward()
        optimiser.step()
        optimiser.zero_grad()
        kept.append(output.detach())
    return kept


def profiled_sizes(device: str) -> list[int]:
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
        torch.empty(1 << 20, dtype=torch.uint8, device=device)
    sizes = [event.cpu_memory_usage + event.device_memory_usage for event in profile.events()]
    return sorted(size for size in sizes if size != 0)


def main() -> None:
    device = sys.argv[1]
    kept = train(device, 20)
    figures: dict[str, object] = {"profiled": profiled_sizes(device)}
    try:
        torch.empty(1 << 50, dtype=torch.uint8, device=device)
    except RuntimeError:
        figures["refused"] = 1 << 50
    if device != "cpu":
        figures["peak"] = torch.cuda.max_memory_allocated()
        figures["in_use"] = torch.cuda.memory_allocated()
        figures["reserved"] = torch.cuda.memory_reserved()
    figures["kept"] = sum(tensor.nbytes for tensor in kept)
    print(json.dumps(figures), flush=True)


main()
