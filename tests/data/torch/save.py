"""Saved release-0.2.pt2, with eltc 0.2.0 and PyTorch 2.13. That file is never made again."""

import torch

import eltc

shifted = eltc.torch.wrap(lambda x, k: x + k)
scaled = eltc.torch.wrap(lambda x, k, negate: (x * k, -x if negate else x))


class Model(torch.nn.Module):
    def forward(self, x):
        return scaled(shifted(x, 1.5), k=3, negate=True)


if __name__ == "__main__":
    program = torch.export.export(Model(), (torch.ones(4),), dynamic_shapes=({0: torch.export.Dim("n")},))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    torch.export.save(program, "release-0.2.pt2")
