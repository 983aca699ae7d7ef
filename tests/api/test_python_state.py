"""Methods, captured values and static objects: no change of Python state is lost in silence."""

import copy
import pickle
import types
import warnings

import numpy as np
import pytest

import eltc
from support.scripts import run_script

X = np.float32([1, 2, 3])
pytestmark = pytest.mark.filterwarnings("error")


class Amplifier:
    def __init__(self, gain=2):
        self.gain = gain

    @eltc.jit
    def f(self, x):
        return x * self.gain

    @eltc.jit
    def named_otherwise(this, x, offset=0):
        return x * this.gain + offset

    @eltc.jit
    def without_an_instance(a, b):
        return a - b

    @classmethod
    @eltc.jit
    def of_the_class(cls, x):
        return x + cls.OFFSET

    OFFSET = 7
    activation = eltc.relu


class Shifted(Amplifier):
    @eltc.jit
    def f(self, x):
        return super().f(x) + 100


def test_an_override_that_calls_super():
    shifted = Shifted()
    assert [shifted.f(X).tolist() for _ in range(3)] == [[102, 104, 106]] * 3


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_its_own_state(duplicate):
    first = Shifted()
    first.f(X)
    second = duplicate(first)
    second.gain = 5
    assert (second.f(X).tolist(), first.f(X).tolist()) == ([105, 110, 115], [102, 104, 106])
    assert duplicate(first.f)(X).tolist() == [102, 104, 106]
    assert duplicate(first.named_otherwise)(X).tolist() == [2, 4, 6]


@pytest.mark.exhaustive
def test_a_class_of_a_script_pickles_by_value(tmp_path):
    script = """
        import cloudpickle, pickle
        class A:
            @eltc.jit
            def f(self, x): return x * 2
        class B(A):
            @eltc.jit
            def f(self, x): return super().f(x) + 1
        b = B(); b.f(x[:2])
        print(pickle.loads(cloudpickle.dumps(b.f))(x[:2]), pickle.loads(pickle.dumps(b.f))(x[:2]))
    """
    assert run_script(tmp_path, script) == "[1. 3.] [1. 3.]\n"


def test_the_first_parameter_may_have_any_name():
    amplifier = Amplifier()
    assert amplifier.named_otherwise(X).tolist() == amplifier.named_otherwise.reference(X).tolist() == [2, 4, 6]
    assert amplifier.named_otherwise(X, 1).tolist() == [3, 5, 7]
    assert amplifier.without_an_instance(X, 1).tolist() == [0, 1, 2]
    assert amplifier.activation(-X).tolist() == [0, 0, 0]
    assert amplifier.of_the_class(X).tolist() == [8, 9, 10]


def _warned(call, name):
    with pytest.warns(eltc.SemanticsWarning, match=f"{name} changed.*pass it as an argument") as caught:
        result = call()
    assert len(caught) == 1 and caught[0].filename == __file__
    return result.tolist()


def test_a_rebound_name_keeps_one_value_and_warns_once(executor):
    gain = 2
    kernel = eltc.jit(lambda x: x * gain)
    kernel(X), kernel(X)
    gain = 5
    assert _warned(lambda: kernel(X), "gain") == [2, 4, 6]
    assert kernel(X.astype("f8")).tolist() == kernel.reference(X.astype("i2")).tolist() == [2, 4, 6]
    assert pickle.loads(pickle.dumps(kernel))(X).tolist() == [2, 4, 6]
    assert eltc.compile(kernel.export("float32[n]", name="f"))["f"](X).tolist() == [2, 4, 6]


GAIN = 2.0


def _scaled(x):
    return x * GAIN


def test_a_global_of_a_helper(monkeypatch):
    kernel = eltc.jit(lambda x: _scaled(x))
    kernel(X)
    monkeypatch.setitem(globals(), "GAIN", float("2.0"))  # an equal value is no change
    kernel(X)
    monkeypatch.setitem(globals(), "GAIN", 5.0)
    assert _warned(lambda: kernel(X), "GAIN") == kernel(X.astype("f8")).tolist() == [2, 4, 6]


def test_an_attribute_of_self():
    amplifier = Amplifier()
    amplifier.f(X)
    amplifier.gain = 5
    assert _warned(lambda: amplifier.f(X), "self.gain") == amplifier.f(X.astype("f8")).tolist() == [2, 4, 6]


def test_deeper_state_is_noticed_by_the_next_trace():
    config = types.SimpleNamespace(layers=[{"gain": np.float32([2, 2, 2])}])
    kernel = eltc.jit(lambda x: x * config.layers[0]["gain"])
    kernel(X)
    config.layers[0]["gain"][:] = 5
    assert _warned(lambda: kernel(X.astype("f8")), r"config.layers\[0\]\['gain'\]") == [2, 4, 6]
    assert config.layers[0]["gain"].tolist() == [5, 5, 5]


class Module:
    """It keeps its buffers as torch.nn.Module does."""

    def __init__(self):
        vars(self)["_buffers"] = {"gain": np.float32([2])}

    def __getattr__(self, name):
        if name not in vars(self).get("_buffers", ()):
            raise AttributeError(name)
        return self._buffers[name]

    def __call__(self, x):
        return self.forward(x)

    def forward(self, x):
        return x * self.gain


def test_the_buffers_of_a_module():
    module = Module()
    kernel = eltc.jit(module)
    kernel(X)
    module._buffers["gain"] = np.float32([5])
    assert _warned(lambda: kernel(X), "gain") == kernel(X.astype("f8")).tolist() == [2, 4, 6]


def test_what_a_function_changes_itself_is_no_change():
    traces = []
    kernel = eltc.jit(lambda x: traces.append(1) or x + 1)
    kernel(X), kernel(X.astype("f8")), kernel(X)
    assert len(traces) == 2


def test_a_static_object_or_a_function_that_has_changed_is_traced_again(executor):
    by_object = eltc.jit(lambda x, settings: x * settings.gain, static="settings")
    by_function, settings = eltc.jit(lambda x, f: f(x)), Amplifier()

    def scaled(x):
        return x * settings.gain

    for settings.gain in (2, 2, 5, 5, 2):
        assert by_object(X, settings).tolist() == by_function(X, scaled).tolist() == (X * settings.gain).tolist()


def test_changing_an_argument_that_is_not_returned():
    def step(x, velocity, keep=False):
        velocity += x
        return (x - velocity, velocity) if keep else x - velocity

    for kernel in (eltc.jit(step), eltc.jit(lambda x, v: eltc.jit(step)(x, v))):
        with pytest.warns(eltc.SemanticsWarning, match="changes velocity in place.*out="):
            kernel(X, X.copy())
    with warnings.catch_warnings(action="error"):
        eltc.jit(step, inplace=False)(X, X, True)
