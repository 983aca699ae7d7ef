"""C libraries: compiled as C99 with warnings as errors, run, and compared byte for byte."""

import os
import platform
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import eltc
from eltc.api.c_export.text import identifier
from eltc.cli import main
from support import matrix
from support.arrays import assert_same, hard_values
from support.c_programs import STRICT, call_all, run_program, tool
from support.cpus import INSTRUCTION_SETS
from support.effort import sampled
from support.paths import ROOT
from support.programs import box_of_roots, repeated

X86 = ["x86-64-v2", "x86-64-v3", "x86-64-v4"]
ARM = ["aarch64", "aarch64-dotprod"]
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((70, 333), np.float32)
TABLE = RANDOM.standard_normal(7).astype(np.float16)
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it builds for x86-64")

JOBS = {
    "planes": (lambda x, k: eltc.relayout(x.astype("f4") * k, "HWC", "CHW"), ["uint8[h,w,3]", "float"]),
    "norm": (lambda x: eltc.dynamic_quantize(x - x.mean(-1, keepdims=True), axis=0), ["float32[m,n]"]),
    "sums": (lambda x: (x.sum(0), x.max()), ["float32[m,n]"]),
    "table": (lambda x: TABLE[x % 7], ["uint8[...]"]),
    "tiny": (lambda x: x * np.float32(1e-40), ["float32[...]"]),
}
IMAGE = RANDOM.integers(0, 256, (45, 67, 3), np.uint8)
INPUTS = {"planes": [IMAGE, 0.37], "norm": [X], "sums": [X], "table": [IMAGE], "tiny": [X]}


@pytest.fixture(scope="module")
def module():
    return eltc.compile(*(eltc.jit(f).export(*signatures, name=name) for name, (f, signatures) in JOBS.items()))


def checked_build(module, folder, machine, *, parallel=False):
    """The name of the build that runs, once its results are found to be right."""
    build, results = call_all(module, "net", INPUTS, folder, machine, parallel=parallel)
    for name, (function, _) in JOBS.items():
        expected = eltc.jit(function).reference(*INPUTS[name])
        assert_same(results[name], expected if isinstance(expected, tuple) else (expected,), flushed=False)
    return build


@pytest.mark.parametrize(
    ("machine", "targets", "chosen"),
    [
        ("here", [], "cpu"),
        pytest.param("here", X86, INSTRUCTION_SETS[-2], marks=[on_x86, pytest.mark.exhaustive]),
        pytest.param("nehalem", X86, "x86-64-v2", marks=pytest.mark.exhaustive),
        pytest.param("a53", ARM, "aarch64", marks=pytest.mark.exhaustive),
        pytest.param("n1", ARM, "aarch64-dotprod", marks=pytest.mark.exhaustive),
    ],
)
def test_a_program_gets_the_references_bytes(module, machine, targets, chosen, tmp_path):
    module.save_c(tmp_path, "net", targets=targets)
    for parallel in (False, True):
        assert checked_build(module, tmp_path, machine, parallel=parallel) == chosen


@pytest.mark.exhaustive
def test_arm_objects_have_landing_pads(module, tmp_path):
    """As a shared library, since Debian's start-up code has none. qemu enforces them where the library is marked."""
    module.save_c(tmp_path / "sources", "net", targets=ARM)
    sources = [*tmp_path.glob("sources/*.[co]")]
    options = ["-shared", "-fPIC", "-nostartfiles", "-mbranch-protection=bti", "-Wl,-z,force-bti,--fatal-warnings"]
    subprocess.run([tool("aarch64-linux-gnu-gcc"), *options, *sources, "-o", tmp_path / "net.so"], check=True)
    (tmp_path / "sources/net.h").rename(tmp_path / "net.h")
    assert checked_build(module, tmp_path, "arm") == "aarch64-dotprod"


@on_x86
@pytest.mark.exhaustive
def test_two_windows_libraries_link_with_mingw_and_run(module, tmp_path):
    (target := tmp_path / "pc.toml").write_text(
        '[cpu]\narchitecture = "x86_64"\nfeatures = ["sse4.2"]\nsystem = "windows"'
    )
    module.save_c(tmp_path, "net", targets=target)
    eltc.compile(eltc.softmax.export("float32[n,300]")).save_c(tmp_path, "other", targets=target)
    assert checked_build(module, tmp_path, "windows") == "pc"


STACK_PROBE = r"""
#include <stdio.h>
#include <ucontext.h>
#include "net.h"
static float x[3000], y[3000];
static unsigned char stack[1 << 21];
static int status = -1;
static void call(void) { status = net_f(x, y, 10); }
int main(void) {
    static ucontext_t back, context;
    size_t untouched = 0;
    for (size_t i = 0; i < sizeof stack; i++) stack[i] = 0xA5;
    getcontext(&context);
    context.uc_stack.ss_sp = stack;
    context.uc_stack.ss_size = sizeof stack;
    context.uc_link = &back;
    makecontext(&context, call, 0);
    swapcontext(&back, &context);
    while (stack[untouched] == 0xA5) untouched++;
    printf("%zu", sizeof stack - untouched);
    return status;
}
"""


@pytest.mark.parametrize(
    ("function", "signatures", "takes_scratch"),
    [
        (lambda x, row: x * np.sin(row), ["float32[h,w]", "float32[w]"], False),
        (lambda x: x.argmax(1), ["float32[h,w]"], False),
        (box_of_roots, ["float32[1080,1920]"], False),
        (repeated(lambda p: p[p], 14), ["int32[n]"], True),  # inlined, it would take 2^14 gathers
    ],
)
def test_a_function_takes_scratch_only_if_it_must(function, signatures, takes_scratch, tmp_path):
    eltc.compile(eltc.jit(function).export(*signatures, name="f")).save_c(tmp_path, "net")
    prototype = re.search(r"^int net_f\(.*", (tmp_path / "net.h").read_text(), re.MULTILINE)[0]
    assert ("void *scratch" in prototype) == takes_scratch


CALLS_WITH_AND_WITHOUT_SCRATCH = r"""
#include <stdlib.h>
#include "net.h"
static float x[32 * 1024], y[4][1024];
static void in_turn(void *context, net_task task, void *work, int64_t count) { (void)context; task(work, 0, count); }
int main(void) {
    void *scratch = malloc((size_t)net_f_scratch_bytes());
    x[1024 + 7] = 5;
    int wrong = net_f(x, y[0], scratch) | net_f_parallel(x, y[1], scratch, in_turn, NULL);
    wrong |= net_f(x, y[2]) | net_f_parallel(x, y[3], in_turn, NULL);
    for (int i = 0; i < 4; i++) wrong |= y[i][7] != 5;
#ifdef __cplusplus
    auto address = net_f;
    wrong |= net_f_parallel(x, y[0], [](void *, net_task t, void *w, int64_t n) { [t, w, n] { t(w, 0, n); }(); }, NULL);
#else
    int (*address)(const float *, float *) = net_f;
    wrong |= net_g((const float[]){1, 2}, y[0]) | (y[0][0] != 3);
    wrong |= net_g_parallel((const float[]){4, 5, 0}, y[0], in_turn, NULL) | (y[0][0] != 9);
#endif
    wrong |= address(x, y[0]);
    free(scratch);
    return wrong;
}
"""


@pytest.mark.parametrize("language", ["c", "c++"])
def test_a_caller_may_pass_the_scratch_that_an_earlier_release_asked_for(language, tmp_path):
    columns = eltc.jit(lambda x: x.max(0)).export("float32[32,1024]", name="f")  # 0.2.0 asked for 128 KB
    eltc.compile(columns, eltc.sum.export("float32[2]", name="g")).save_c(tmp_path, "net")
    (tmp_path / "main.txt").write_text(CALLS_WITH_AND_WITHOUT_SCRATCH)
    options = [*STRICT, "-std=c99" if language == "c" else "-std=c++11"]
    subprocess.run([tool("gcc"), *options, "-x", language, "-c", "main.txt"], cwd=tmp_path, check=True)
    subprocess.run([tool("gcc"), *STRICT, "net.c", *tmp_path.glob("*.o")], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True)


def long_chain(x):
    """Every step is still needed at the end, so it is spilled."""
    steps = [x]
    for _ in range(1100):
        steps.append(steps[-1] * x)
    return sum(reversed(steps))


@pytest.mark.exhaustive(function=long_chain)
@pytest.mark.exhaustive(machine="arm")
@pytest.mark.parametrize(
    ("function", "machine"),
    [(np.negative, "here"), (eltc.softmax, "here"), (eltc.softmax, "arm"), (long_chain, "here")],
)
def test_the_header_states_the_stack_that_a_call_needs(function, machine, tmp_path):
    module = eltc.compile(eltc.jit(lambda x: function(x)).export("float32[n,300]", name="f"))
    module.save_c(tmp_path, "net", targets=ARM[:1] * (machine == "arm"))
    stated = 1024 * int(re.search(r"It needs (\d+) KB of stack", (tmp_path / "net.h").read_text())[1])
    used = int(run_program(STACK_PROBE, tmp_path, machine, ["-O0", "-Wl,-z,now"]))
    assert used <= stated
    assert (used > 16 << 10) == (function is not np.negative)
    if function is not eltc.softmax:  # which may not touch all of its temporaries
        assert stated < used + 3072


@on_x86
@pytest.mark.exhaustive
def test_every_op_links_without_libm(tmp_path):
    exports, calls = matrix.portable_exports(eltc.backends.targets.resolve("x86-64-v2")[0])
    module = eltc.compile(*exports, target="x86-64-v2")
    module.save_c(tmp_path, "ops")
    _, results = call_all(module, "ops", {name: inputs for name, (inputs, _) in calls.items()}, tmp_path, "here")
    for name, (_, verify) in calls.items():
        verify(results[name])
    assert not subprocess.check_output([tool("nm"), "--undefined-only", *tmp_path.glob("*.o")])


CHECKS = r"""
#include <fenv.h>
#include <stdio.h>
#include "first.h"
#include "second.h"
#define SHOW(call) printf("%d ", (int)(call))
int main(void) {
    float x[40] = {1, 5}, y[40];
    int8_t codes[40];
    fesetround(FE_UPWARD);
    SHOW(first_third(x, y, 40) + second_third(x, x, 37));
    SHOW(y[1] == 0x1.aaaaaap0f && x[1] == y[1]);
    SHOW(fegetround() == FE_UPWARD);
    SHOW(first_third(x, y, -1));
    SHOW(first_third(NULL, y, 1));
    SHOW(first_third(NULL, NULL, 0));
    SHOW(first_third(x, x + 1, 8));
    SHOW(first_third(x, y, INT64_MAX));
    SHOW(first_pairs(x, 0.5, 3, codes, 7));
    SHOW(first_pairs(x, 0.0, 3, codes, 8));
    SHOW(first_pairs(x, 0.5, 128, codes, 8));
    SHOW(first_pairs(x, 0.5, -128, codes, 8));
    return 0;
}
"""


def test_two_libraries_their_errors_and_the_float_mode(tmp_path):
    third = eltc.jit(lambda x: x / 3).export("float32[n]", name="third")
    pairs = eltc.jit(lambda x, scale, zero: eltc.quantize(x.reshape(-1, 2), scale, zero))
    eltc.compile(third, pairs.export("float32[n]", "float", "int", name="pairs")).save_c(tmp_path, "first")
    eltc.compile(third).save_c(tmp_path, "second")
    assert run_program(CHECKS, tmp_path, flags=["-Wl,--no-as-needed", "-lm"]).split() == list("011120644550")


@pytest.mark.exhaustive
def test_a_cpu_that_no_build_suits(tmp_path):
    eltc.compile(eltc.negative.export("int8[n]"), target="x86-64-v2").save_c(tmp_path, "net")
    call = "int8_t x = 1; return net_target() || net_negative(&x, &x, 1) != NET_UNSUPPORTED_CPU || x != 1;"
    run_program(f'#include "net.h"\nint main(void) {{ {call} }}\n', tmp_path, "core2")


def test_names_become_identifiers_in_c_and_cpp(tmp_path):
    kernel = eltc.jit(lambda new, größe, n, result, INT8_MAX: new + größe + n + result + INT8_MAX)
    eltc.compile(kernel.export(*["int32[n,linux]"] * 5, name="to/planes.v2")).save_c(tmp_path, "3d net")
    header = (tmp_path / "kernels_3d_net.h").read_text("ascii")
    assert "int kernels_3d_net_to_planes_v2(const int32_t *new_, const int32_t *groe, const int32_t *n, " in header
    assert "int32_t *result2, int64_t n2, int64_t linux_);" in header
    for compiler, language in (("cc", "c"), ("c++", "c++")):
        command = [tool(compiler), "-x", language, *STRICT, "-fsyntax-only", "kernels_3d_net.c"]
        subprocess.run(command, cwd=tmp_path, check=True)


def test_the_parameters_of_a_dispatch_are_aligned_as_iree_assumes(tmp_path):
    eltc.compile(eltc.negative.export("int8[n]")).save_c(tmp_path, "net")
    checks = "".join(f'_Static_assert(_Alignof(Iree{x}) == 16, "");' for x in ("Environment", "Dispatch", "Workgroup"))
    command = [tool("cc"), "-x", "c", "-fsyntax-only", "-"]
    subprocess.run(command, input=f'#include "net.c"\n{checks}', text=True, cwd=tmp_path, check=True)


def test_no_parameter_is_named_like_a_macro_of_the_system():
    headers = "complex errno inttypes iso646 math signal stdbool stdio stdlib stdnoreturn sys/stat threads unistd"
    source = "".join(f"#include <{name}.h>\n" for name in headers.split())
    defined = subprocess.check_output([tool("cc"), "-D_GNU_SOURCE", "-dM", "-E", "-"], input=source, text=True)
    macros = set(re.findall(r"^#define ([A-Za-z]\w*) (?!\1$)", defined, re.MULTILINE))
    assert "L_tmpnam" in macros
    assert not {identifier(name, "argument") for name in macros} & macros


CLASHES = [("net", "a/b", "a.b"), ("net", "f", "f_parallel"), ("net", "target"), ("size", "max"), ("static", "cast")]


@pytest.mark.parametrize("names", sampled(CLASHES, CLASHES[0]))
def test_a_clash_of_names_is_an_error(names, tmp_path):
    library, *functions = names
    module = eltc.compile(*(eltc.negative.export("int8[n]", name=name) for name in functions))
    with pytest.raises(eltc.ArgumentError, match=f"would both be {library}_"):
        module.save_c(tmp_path / "dist", library)
    assert not (tmp_path / "dist").exists()


def test_a_library_beside_the_systems_headers(tmp_path):
    module = eltc.compile(eltc.negative.export("int8[n]"))
    with pytest.raises(eltc.ArgumentError, match=r"hide the system's math\.h"):
        module.save_c(tmp_path, "math")
    module.save_c(tmp_path, "f")
    run_program('#include <unistd.h>\n#include "f.h"\nint main(void) { return f_negative(0, 0, 0); }\n', tmp_path)


def test_only_eltcs_own_sources_are_replaced(tmp_path):
    module = eltc.compile(eltc.negative.export("int8[n]"))
    for _ in range(2):
        module.save_c(tmp_path, "ops")
    (tmp_path / "ops.c").write_text("int mine;")
    with pytest.raises(eltc.ArgumentError, match="eltc did not write it"):
        module.save_c(tmp_path, "ops")
    result = CliRunner().invoke(main, ["build", "--ops", "negative", "--emit", "c", "-o", str(tmp_path)])
    assert result.exit_code and "eltc did not write it" in result.stderr
    assert (tmp_path / "ops.c").read_text() == "int mine;"


@pytest.mark.exhaustive
def test_the_header_states_limits_in_words(tmp_path):
    kernel = eltc.jit(lambda x, any_int, byte, natural: (x.argmax(0) // any_int, x + byte, x.astype("u8") + natural))
    pairs = eltc.jit(lambda x: x.reshape(-1, 2)).export("int8[n]", name="pairs")
    eltc.compile(kernel.export("int8[m,3]", "int", "int", "int", name="f"), pairs).save_c(tmp_path, "net")
    assert set(re.findall(r" \* (.* must (?:be at|equal) .*)\.", (tmp_path / "net.h").read_text())) >= {
        "m must be at least 1",
        "m must be at most 2147483647",
        "n must equal 2 * (n / 2)",
        "byte must be at least -128 and at most 127",
        "natural must be at least 0",
    }
    assert "any_int must" not in (tmp_path / "net.h").read_text()


@on_x86
@pytest.mark.exhaustive
def test_rounding_needs_no_libm_without_sse4(tmp_path):
    (target := tmp_path / "baseline.toml").write_text('[cpu]\narchitecture = "x86_64"\n')
    kernel = eltc.jit(lambda *both: [f(x) for x in both for f in (np.rint, np.floor, np.ceil, np.trunc)])
    halves = np.outer([1, -1], np.add.outer([0, 2.0**22, 2.0**23, 2.0**51, 2.0**52], np.arange(-8, 8) / 4)).ravel()
    inputs = [np.append(hard_values(dtype), halves.astype(dtype)) for dtype in ("float32", "float64")]
    module = eltc.compile(kernel.export("float32[m]", "float64[n]", name="f"))
    module.save_c(tmp_path, "net", targets=target)
    assert not subprocess.check_output([tool("nm"), "--undefined-only", *tmp_path.glob("*.o")])
    _, results = call_all(module, "net", {"f": inputs}, tmp_path, "here")
    assert_same(results["f"], tuple(kernel.__wrapped__(*inputs)), flushed=False)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ("-t vulkan", "only CPU code"),
        ("-t aarch64 -t x86-64-v2", "one architecture and system"),
        ("-t android-arm64 -t apple-silicon", "one architecture and system"),
    ],
)
def test_targets_that_make_no_library(targets, message, tmp_path):
    result = CliRunner().invoke(main, ["build", "--ops", "add", "--emit", "c", *targets.split(), "-o", str(tmp_path)])
    assert result.exit_code and message in result.stderr


@pytest.mark.parametrize(
    ("target", "file", "magic"),
    [
        ("android-arm64", "ops.android_arm64.o", b"\x7fELF"),
        ("apple-silicon", "ops.apple_silicon.o", b"\xcf\xfa\xed\xfe"),
        ("pc.toml", "ops.pc.obj", b"\x64\x86"),
    ],
)
def test_objects_for_other_systems(target, file, magic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pc.toml").write_text('[cpu]\narchitecture = "x86_64"\nfeatures = ["avx2"]\nsystem = "windows"\n')
    result = CliRunner().invoke(main, ["build", "--ops", "add", "--emit", "c", "-t", target])
    assert result.stdout.split() == ["ops.h", "ops.c", "ops.cmake", file]
    assert Path(file).read_bytes().startswith(magic)


@pytest.mark.exhaustive
def test_the_cmake_example(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for arguments in (["-S", ROOT / "examples/c", "-B", tmp_path], ["--build", tmp_path]):
        subprocess.run([tool("cmake"), *arguments], check=True, capture_output=True)
    output, kernels = (
        subprocess.check_output(tmp_path / "app", text=True),
        runpy.run_path(ROOT / "examples/c/kernels.py"),
    )
    mean, std = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    codes = kernels["preprocess"].reference(np.uint8([[[255, 128, 0]]]), mean, std)[:, 0, 0]
    assert output.count("-> {} {} {},".format(*codes)) == 2
    assert f"-> {kernels['residual_add'].reference(np.uint8([200]), np.uint8([150]))[0]}," in output
    assert all(file.stat().st_size < 100_000 for file in tmp_path.glob("kernels/*.o"))
