"""Wrapped kernels under torch.compile, torch.export and torch.jit.trace."""

import io

import numpy as np
import pytest

import eltc
from support.effort import sampled
from support.interpreted import interpreted  # noqa: F401
from support.paths import DATA
from support.scripts import run_script

torch = pytest.importorskip("torch")
wrap, AUTO = eltc.torch.wrap, torch.export.Dim.AUTO
on_the_reference = pytest.mark.usefixtures("interpreted")
SAVED = DATA / "torch"


@pytest.fixture(autouse=True)
def _nothing_compiled():
    torch.compiler.reset()


def module_of(function):
    return type("Module", (torch.nn.Module,), {"forward": lambda self, *args: function(*args)})()


def saved_and_loaded(function, *args, dynamic=None):
    program = torch.export.export(module_of(function), args, dynamic_shapes=dynamic and (dynamic,))
    torch.export.save(program, file := io.BytesIO())
    return torch.export.load(io.BytesIO(file.getvalue())).module()


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.linspace(1, 2, 8))
        self.centred = wrap(lambda x, w, k: ((x - x.max(-1, keepdims=True)) * w * k, x.min(-1)))

    def forward(self, x):
        y, least = self.centred(x + 1, self.weight, k=0.5)
        return y + least[:, None]

    def expected(self, x):
        return ((x + 1) - (x + 1).amax(-1, True)) * self.weight * 0.5 + (x + 1).amin(-1, True)

    def check(self, function, rows):
        x = torch.randn(rows, 8, requires_grad=True, generator=torch.Generator().manual_seed(rows))
        actual, expected = ((y, *torch.autograd.grad(y, (x, self.weight), x)) for y in (function(x), self.expected(x)))
        torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("backend", sampled(["aot_eager", "eager", "inductor"], "aot_eager"))
def test_under_torch_compile(backend):
    block = Block()
    compiled = torch.compile(block, fullgraph=True, backend=backend)
    for rows in (3, 5, 9):
        block.check(compiled, rows)


@on_the_reference
@pytest.mark.parametrize("strict", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_under_torch_export(strict):
    block, sizes = Block(), ({0: torch.export.Dim("rows")},)
    program = torch.export.export(block, (torch.randn(3, 8),), dynamic_shapes=sizes, strict=strict)
    for each in (program, program.run_decompositions()) if strict else (program,):
        assert "torch.ops.eltc.kernel" in str(each.graph)
        block.check(each.module(), 7)


@on_the_reference
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "error::torch.jit.TracerWarning")
def test_under_jit_trace():
    block = Block()
    block.check(torch.jit.trace(block, torch.randn(3, 8)), 3)


@on_the_reference
@pytest.mark.parametrize("numbers", [(), (2,), (2, 0.5), (np.float32(0.5), 3), (float("inf"),)], ids=repr)
def test_a_program_is_saved_with_any_numbers(numbers):
    kernel, x = wrap(lambda x, a=1, b=1: x * a + b), torch.arange(1.0, 4)
    a, b = (*numbers, 1, 1)[:2]
    assert torch.equal(saved_and_loaded(lambda x: kernel(x, *numbers), x)(x), x * a + b)


@on_the_reference
@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a + b,
        lambda a, b: np.concatenate([-a[:, a.shape[1] // 2 :], a[:, : a.shape[1] // 2]], 1) * b / a.shape[0],
        lambda a, b: (a.reshape(-1)[1:], sum(b[:, i] for i in range(b.shape[1]))),
    ],
    ids=["equal sizes", "halves", "fixed size"],
)
def test_automatic_dimensions(function):
    kernel, both = wrap(function), {0: AUTO, 1: AUTO}
    loaded = saved_and_loaded(kernel, torch.ones(3, 4), torch.ones(3, 4), dynamic=(both, both))
    a, b = np.random.default_rng(0).standard_normal((2, 7, 4), np.float32)
    np.testing.assert_equal(
        torch.utils._pytree.tree_map(torch.Tensor.numpy, loaded(*map(torch.from_numpy, (a, b)))), function(a, b)
    )


@on_the_reference
@pytest.mark.exhaustive
def test_numbers_that_change_under_torch_compile():
    kernel, x = wrap(eltc.jit(lambda x, n, k, s: x[:n] * k + s, static=("n", "s"))), torch.arange(8.0)
    compiled = torch.compile(lambda *args: kernel(*args), fullgraph=True, backend="aot_eager")
    for n, k, s in [(2, 0.5, 1.0), (3, 0.5, 1.0), (4, 0.5, 2.0), (4, 0.5, 3.0), (4, np.float32(2), 3.0), (4, 7, 3.0)]:
        assert torch.equal(compiled(x, n, k, s), x[:n] * k + s)
    torch.compiler.reset()
    for k in range(20):  # more than Dynamo's limit on compiling again
        assert torch.equal(compiled(x, 4, k / 8, 1.0), x[:4] * (k / 8) + 1)


@on_the_reference
@pytest.mark.exhaustive
def test_a_missing_derivative_raises_only_when_it_is_asked_for():
    kernel = wrap(lambda x: (x.view("int32") & 1 << 30).view("float32"))
    y = torch.compile(kernel, fullgraph=True, backend="aot_eager")(torch.full([3], 3.0, requires_grad=True))
    assert y.tolist() == [2] * 3
    with pytest.raises(eltc.TraceError, match="view has no derivative"):
        y.sum().backward()


@on_the_reference
@pytest.mark.exhaustive
def test_kernels_of_one_name_are_told_apart_under_torch_compile():
    x = torch.arange(3.0)
    apply = torch.compile(lambda kernel, x: kernel(x), fullgraph=True, backend="aot_eager")
    assert [apply(wrap(lambda x, k=k: x * k), x)[1] for k in (2, 3)] == [2, 3]
    rows = torch.compile(torch.vmap(wrap(lambda x: x - x.max())), fullgraph=True, backend="aot_eager")
    assert rows(torch.tensor([[1.0, 2], [5, 3]])).tolist() == [[-1, 0], [0, -2]]


@pytest.mark.exhaustive
def test_saved_programs_run_in_another_process(tmp_path):
    kernel = wrap(lambda x: x * 2)
    torch.export.save(torch.export.export(module_of(kernel), (torch.ones(3),)), tmp_path / "new.pt2")
    script = f"""
        import runpy, torch
        runpy.run_path({str(SAVED / "save.py")!r})  # which wraps other kernels, and those of the released program
        for path in {str(tmp_path / "new.pt2")!r}, {str(SAVED / "release-0.2.pt2")!r}:
            print(torch.export.load(path).module()(torch.arange(3.0)))
    """
    assert run_script(tmp_path, script).splitlines() == [
        "tensor([0., 2., 4.])",
        "(tensor([ 4.5000,  7.5000, 10.5000]), tensor([-1.5000, -2.5000, -3.5000]))",
    ]


@pytest.mark.exhaustive
def test_inductors_cache_follows_an_edit(tmp_path):
    script = """
        import torch
        kernel = eltc.torch.wrap(lambda x: (x * 2).astype(os.environ["RESULT"]))
        print(torch.compile(lambda x: kernel(x) + 1, fullgraph=True)(torch.ones(1)).item())
    """
    outputs = [run_script(tmp_path, script, RESULT=each) for each in ("f4", "i4")]
    assert outputs == ["3.0\n", "3\n"]


@pytest.mark.parametrize(("text", "message"), [("{", "damaged"), ('{"format":99}', "needs a newer eltc")])
def test_an_unreadable_operator(text, message):
    with pytest.raises(eltc.ArtifactError, match=message):
        torch.ops.eltc.kernel([torch.ones(1)], [], [], text)


@on_the_reference
@pytest.mark.exhaustive
def test_nested_results_and_branches():
    kernel, x = wrap(lambda x: {"twice": x * 2, "ends": (x.min(), x.max())}), torch.arange(3.0)
    for function in (torch.compile(kernel, backend="aot_eager"), saved_and_loaded(kernel, x)):
        torch.testing.assert_close(function(x), {"twice": x * 2, "ends": (x.min(), x.max())})
    with pytest.raises(eltc.TraceError, match="cannot choose a branch"):
        saved_and_loaded(wrap(lambda x: x if x.any() else -x), x)
