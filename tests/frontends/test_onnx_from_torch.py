"""What both of PyTorch's ONNX exporters write for the usual steps around a model, with dynamic sizes."""

import pytest

import eltc

torch = pytest.importorskip("torch")
functional = torch.nn.functional
pytestmark = [pytest.mark.exhaustive, pytest.mark.filterwarnings("ignore")]


def to_corners(x):
    y = x.clone()
    y[..., 0] = x[..., 0] - x[..., 2] / 2
    y[..., 2:4] = x[..., :2] + x[..., 2:4] / 2
    return y


def every_other_row(x):
    y = x * 2
    y[:, 1::2] = 0
    y[:, :, 4:] += 1
    return y


def rope(x):
    a, b = x.chunk(2, -1)
    angles = torch.arange(x.shape[1], dtype=torch.float32)[:, None] * 0.1
    return x * angles.cos() + torch.cat([-b, a], -1) * angles.sin()


MODULES = {
    "column": lambda x: x[:, 0] + x[:, -1],
    "unbind": lambda x: torch.stack(x.unbind(-1)[::-1], 1),
    "split": lambda x: torch.cat(x.split([3, 5], -1)[::-1], -1),
    "view": lambda x: x.view(x.shape[0], -1, 2, 4).transpose(1, 2).flatten(2),
    "half": lambda x: x[:, : x.shape[1] // 2] / x.shape[1],
    "expand": lambda x: x[:, :1].expand(-1, x.shape[1], -1) + torch.ones_like(x) + x.new_zeros(x.shape[1], 1),
    "repeat": lambda x: x.repeat(1, 2, 1),
    "pad": lambda x: functional.pad(x, (1, 2, 0, 1), value=3.0),
    "reflect": lambda x: functional.pad(x, (2, 1), "reflect"),
    "flip": lambda x: x.flip(1)[..., [2, 1, 0]],
    "corners": to_corners,
    "strided assignment": every_other_row,
    "softmax": lambda x: x.softmax(-1) + x.log_softmax(1),
    "best class": lambda x: x.max(-1).values + x.argmax(-1),
    "standardize": lambda x: (x - x.mean((1, 2), keepdim=True)) / x.std((1, 2), keepdim=True),
    "normalize": lambda x: functional.normalize(x, dim=-1),
    "layer norm": lambda x: functional.layer_norm(x, (8,), torch.linspace(1, 2, 8), torch.ones(8)),
    "rms norm": lambda x: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6),
    "table": lambda x: torch.linspace(0, 1, 16)[(x.abs() * 3).long().clamp(0, 15)],
    "rope": rope,
}


@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("name", MODULES)
def test_a_module_runs_at_other_sizes(name, dynamo, tmp_path):
    module = type("Module", (torch.nn.Module,), {"forward": lambda self, x: MODULES[name](x)})().eval()
    axes = {"dynamic_shapes": (dict.fromkeys((0, 1), torch.export.Dim.AUTO),)}
    axes = axes if dynamo else {"dynamic_axes": {"x": {0: "batch", 1: "tokens"}}}
    path = tmp_path / "module.onnx"
    torch.onnx.export(module, (torch.randn(3, 6, 8),), path, input_names=["x"], dynamo=dynamo, verbose=False, **axes)
    kernel, x = eltc.onnx.load(path), torch.randn(5, 10, 8, generator=torch.Generator().manual_seed(0))
    for function in (kernel.reference, eltc.compile(kernel.export())["module"]):
        torch.testing.assert_close(torch.from_numpy(function(x.numpy())), module(x))
