"""The flags that make iree-compile build for a CPU."""

from eltc.backends.cpu.target import Cpu

_X86_LEVELS = {
    "x86-64-v4": {"avx512f", "avx512cd", "avx512vl", "avx512bw", "avx512dq"},
    "x86-64-v3": {"avx2", "fma", "f16c"},
    "x86-64-v2": {"sse4.2"},
    "x86-64": set(),
}


def compiler_flags(cpu: Cpu) -> list[str]:
    features, model, abi = list(cpu.features), "generic", []
    if cpu.architecture == "x86_64":
        model = next(level for level, needs in _X86_LEVELS.items() if needs <= set(features))
    elif cpu.architecture == "riscv64":
        features, model, abi = [*"mafdc", *features], "generic-rv64", ["--iree-llvmcpu-target-abi=lp64d"]
    return [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        f"--iree-llvmcpu-target-triple={cpu.architecture}-unknown-unknown-eabi-elf",
        f"--iree-llvmcpu-target-cpu={model}",
        f"--iree-llvmcpu-target-cpu-features={','.join(f'+{feature}' for feature in features)}",
        *abi,
        "--iree-llvmcpu-debug-symbols=false",
        # IREE assumes 64-byte alignment, and segfaults on most NumPy arrays. Only the subprocess takes this flag.
        "--iree-stream-resource-min-offset-alignment=1",
    ]
