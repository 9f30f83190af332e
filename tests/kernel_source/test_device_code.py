"""Leaving the host's code out of a .cu file."""

import random

import pytest

from runner.kernel_source.device_code import IN_THEIR_PLACE, device_code, filled_by_the_host
from runner.kernel_source.source import read
from tests.support import ROOT

FOLDER = ROOT / "tests" / "fixtures" / "program"
PROGRAM = FOLDER / "kernel" / "program.cu"
KERNEL = "__global__ void k(P *p) { int total = p->a, text = WIDTH; }"
# Each stands by itself, in any order.
DEVICES = [
    KERNEL,
    "struct P { int a; float (*f)(float); Box<void(int)> *call; FIELD(b); };",
    "template <> struct Box<int> { int wide[2]; };",
    "typedef enum { LOW, HIGH = 3 } Level;",
    "#define WHOLE int\nstatic const WHOLE WIDTH = 1 << HIGH;",
    '__global__ void pasted() {\n#include "missing.h"\n}',
    "#define HD __host__ __device__\nHD inline P operator+(P a, P b) { return a; }",
    "#define MAKE(n) __global__ void n() {}\nMAKE(made)",
    "__device__ int counter; /* } */",
]
HOSTS = [
    "int main() { k<<<1, 1>>>(0); }",
    "double total;",
    'const std::string text("{");',
    "static void *(*allocate)(size_t) = malloc;",
    "struct Log : Base<int> { FILE *file; Log() : file{stderr} {} };",
    "bool operator<(const Log &a, const Log &b) { return a.file < b.file; }",
    "template <class T, int n = (2 > 1)> auto go(T *p) -> std::pair<T, T> { return {}; }",
    "std::map<int, std::vector<int>> table = {{1, {2}}};",
    "using namespace std::chrono;",
    "#include <iostream>",
]


@pytest.mark.parametrize("seed", range(10))
def test_the_devices_lines_stay_as_they_are_and_no_other(seed):
    generator = random.Random(seed)
    chosen = [*DEVICES, HOSTS[0], *generator.sample(HOSTS[1:], 6)]
    generator.shuffle(chosen)
    kept = device_code("\n".join(chosen)).removeprefix(IN_THEIR_PLACE)
    assert kept == "\n".join(piece if piece in DEVICES else "" for piece in chosen)


@pytest.mark.parametrize(
    "rest",
    [
        "",
        "#include <cstdio>\n#include <cuda_fp16.h>\n",
        "__device__ __forceinline__ __host__ int both() { return 1; } // int main() {}",
        "#ifndef __CUDACC_RTC__\n#include <vector>\nint main() { k<<<1, 1>>>(); }\n#endif",
    ],
)
def test_a_file_of_device_code_alone_stays_whole(rest):
    text = (
        f"int count;\nint plain() {{ return count; }}\n__global__ void k() {{ plain(); }}\n{rest}"
    )
    assert device_code(text) == text


def test_the_hosts_variables_are_not_the_programs():
    source = read(device_code(PROGRAM.read_text()), ".cu")
    assert (source.kernels, source.keeps_state) == (["blur", "mapped"], False)
    copying = "// cudaMemcpyToSymbol(old, 0, 4);\nvoid f() { cudaMemcpyToSymbolAsync(gain, 0, 4); }"
    assert filled_by_the_host(copying) == ["gain"]


def test_a_damaged_file_keeps_its_lines():
    generator, whole = random.Random(0), PROGRAM.read_text()
    for _ in range(15):
        start = generator.randrange(len(whole))
        rest = whole[start + generator.choice([0, 1, 80, 2000]) :]
        text = whole[:start] + generator.choice('{}()<>;#"') + rest
        assert device_code(text).removeprefix(IN_THEIR_PLACE).count("\n") == text.count("\n")
