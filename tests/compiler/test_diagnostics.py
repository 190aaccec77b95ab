import pytest

from workbench import CompileError
from workbench.compiler import NeedsNewerArch, compile_cuda, kernel_names, runs_on


def kernel(statement, before=""):
    """The statement is on line 3."""
    return f"{before}\n__global__ void k(const float* x, float* y, int i) {{\n    {statement}\n}}\n"


def failure(source, **options):
    with pytest.raises(CompileError) as caught:
        compile_cuda(source, **options)
    return caught.value


def test_an_error_is_the_line_a_caret_and_a_sentence():
    assert str(failure(kernel("y[0] = x[i] = 1;", "#include <iostream>"))) == (
        "line 3: expression must be a modifiable lvalue\n"
        "  3 |     y[0] = x[i] = 1;\n"
        "    |            ^\n"
        "  x is declared const, so it cannot be written. Write to an output, or remove the const."
    )


@pytest.mark.parametrize("lead", ["\t\t", "/* é ñ */ ", "\xa0\xa0", "y[0] = 1; " * 40])
def test_the_caret_is_under_the_mistake(lead):
    _, line, caret = str(failure(kernel(f"{lead}y[i] = nowhere;"))).split("\n")
    assert line[caret.index("^") :] == "nowhere;"


@pytest.mark.parametrize(
    "before, statement, sentence",
    [
        ("float sq(float v) { return v * v; }", "y[i] = sq(2);", "sq is a host function"),
        ("struct V { float get() { return 1; } };", "y[i] = V().get();", "get is a host function"),
        ("struct V { V(int) {} };", "V v(i);", "V is a host function"),
        ("int total = 3;", "y[i] = total;", "total is a host variable (line 1)"),
        ("#include <cstdlib>", "y[i] = rand();", "rand belongs to host code"),
        ("#include <iostream>", "std::cout << i;", "Use printf"),
        ("template <class P> __device__ void f(P a, P b) {}", "f(y, x);", "P cannot be both `float*` (from a)"),
        ("__device__ float f(int);", "y[i] = f(i);", "declared but never defined"),
        ("", "atomicAdd(&x[i], 1.f);", "points to const data"),
        ("", "float* p = x;", "would allow writes to const data"),
        ("__device__ void put(float* p) {}", "put(x);", "would allow writes to const data"),
        ("__device__ const __half* h;", "if (i) h[i] = __float2half(1);", "h is declared const"),
        ("", "y[i] = __shfl_xor(i, 1);", "__shfl_xor_sync(0xffffffff"),
        ("", "y[threadidx.x] = 1;", "Did you mean threadIdx?"),
        ("", "__shared__ float t[i];", "extern __shared__"),
        ("", "y[i] = x[i] – 1;", "typographic"),
        ("", "k<<<1, 1>>>(x, y, i);", "Launch kernels from Python"),
        ("", 'asm volatile("nonsense.b32 %0;" :: "r"(i));', "nonsense"),
    ],
)
def test_common_causes_get_a_sentence(before, statement, sentence):
    message = str(failure(kernel(statement, before)))
    assert message.startswith("line 3: ") and sentence in message


@pytest.mark.parametrize(
    "source, words",
    [
        (kernel("y[0] = 1\n y[1] = 2;"), "missing at the end of line 3"),
        (kernel("if (i) {") + "int main() {}", "never closed"),
        (kernel("__shared__ float t[99999]; t[i] = 1; y[0] = t[3];"), "48 KB"),
        ("this is not CUDA", "line 1"),
        ("stray = 1;\n" + kernel(""), "line 1"),
        ("#include <nowhere.h>", "--header nowhere.h"),
        (kernel("\n".join(f"y[i] = v{n}x{n};" for n in range(30))), "and 26 more errors"),
    ],
)
def test_other_mistakes(source, words):
    assert words in str(failure(source))


def test_a_library_s_templates_fold_to_the_user_s_line():
    message = str(failure(kernel("cuda::std::pair<void, int> p;", "#include <cuda/std/utility>")))
    assert message.startswith("line 3: ") and "The compiler found this in cuda/std/" in message


def test_warnings_show_but_not_about_what_only_python_or_the_host_uses():
    unit = compile_cuda(kernel("int unused;", "const int M = 2, N = 1; static __global__ void mine() {}"))
    assert unit.warnings == (
        'line 3: warning: variable "unused" was declared but never referenced\n  3 |     int unused;\n    |         ^'
    )


WGMMA = 'asm volatile("wgmma.fence.sync.aligned;");'


@pytest.mark.parametrize(
    "statement, options, needed",
    [
        ("y[0] = __reduce_add_sync(~0u, i);", {"default_arch": "sm_75"}, "sm_80"),
        ('asm volatile("fence.proxy.async;");', {"arch": 80}, "sm_90"),
        (WGMMA, {"arch": "sm_90"}, "sm_90a"),
        (WGMMA, {"default_arch": "sm_75"}, "sm_90a"),
    ],
)
def test_a_feature_names_the_architecture_that_it_needs(statement, options, needed):
    error = failure(kernel(statement), **options)
    assert isinstance(error, NeedsNewerArch) and error.arch == needed
    assert error._render_traceback_()[0].startswith("CompileError: line 3: ") and f"--arch {needed} " in str(error)


def test_a_typo_on_an_old_gpu_is_just_a_typo():
    assert not isinstance(failure(kernel("y[0] = typo;"), default_arch="sm_75"), NeedsNewerArch)


@pytest.mark.parametrize("statement", [WGMMA, WGMMA.replace("wgm", 'wgm" "')])
def test_wgmma_needs_no_flag(statement):
    assert compile_cuda(kernel(statement)).arch == "sm_90a"


def test_a_gpu_newer_than_the_compiler_gets_ptx():
    program = compile_cuda(kernel(""), default_arch="sm_990").program
    assert program.image_for("sm_990") == program.ptx.encode() and runs_on(program.arch, "sm_990")


def test_which_gpus_run_what():
    assert runs_on("sm_80", "sm_90") and runs_on("sm_90a", "sm_90") and runs_on("sm_100f", "sm_103")
    assert not (runs_on("sm_90", "sm_75") or runs_on("sm_90a", "sm_100") or runs_on("sm_100f", "sm_120"))


def test_an_unknown_type_of_a_parameter_is_named_alone():
    message = str(failure("__global__ void clear(\n    Pixel* image, int n)\n{\n    image[n] = 0;\n}"))
    assert message.startswith('line 2: identifier "Pixel" is undefined') and message.count("line") == 1


def test_runtime_calls_in_a_kernel_are_named_as_a_limit():
    message = str(failure(kernel("cudaStream_t s; cudaStreamCreateWithFlags(&s, 1);")))
    assert "dynamic parallelism" in message and "host code" not in message


@pytest.mark.parametrize(
    "declaration, word, mark",
    [
        ("__gobal__ void k(int* y) {}", "__gobal__", "__global__"),
        ("global void k(int* y) {}\nint main() {}", "global", "__global__"),
        ("template <class T> __global_ void k(T* y) {}", "__global_", "__global__"),
        ("void __Global__ k() {}", "__Global__", "__global__"),
        ("__devcie__ float f() { return 1; }", "__devcie__", "__device__"),
    ],
)
def test_a_misspelt_mark_is_an_error(declaration, word, mark):
    message = str(failure(f"\n{declaration}"))
    assert message.startswith("line 2: ") and f"Write {mark} in place of {word}." in message


def test_a_kernel_with_a_misspelt_mark_is_known_to_have_failed():
    assert kernel_names("__gobal__ void k() {}") == ["k"]
    assert kernel_names("__global__ void __launch_bounds__((1 + 1) * 32) __cluster_dims__(2) k() {") == ["k"]


@pytest.mark.parametrize("default_arch", ["sm_75", "sm_90"])
@pytest.mark.parametrize(
    "statement, words",
    [
        ("y[threadidx.x] = N;", "Did you mean threadIdx?"),
        ("y[0] = 1 y[1] = 2;", 'expected a ";"'),
        ("x[0] = 1;", "x is declared const"),
    ],
)
def test_a_mistake_in_a_template_fails_its_cell(statement, words, default_arch):
    source = f"template <class T, int N = 2>\n__global__ void k(const float* x, T* y) {{\n    {statement}\n}}"
    message = str(failure(source, default_arch=default_arch))
    assert message.startswith("line 3: ") and f"3 |     {statement}" in message and words in message


def test_a_mistake_in_a_template_that_kernels_call_fails_its_cell():
    assert str(failure("template <class T> __device__ T f(T x) {\n return x + nowhere; }")).startswith("line 2: ")


def test_sound_templates_pass_and_move_no_line():
    source = """template <class T> __device__ auto sum(T x) { if (x) return T(1); return x; }
    template <int N = 1, class... A> __global__ void packs(A... a) {}
    template <class T, int N> __global__ void __launch_bounds__(N) k(T* __restrict__ y, const __grid_constant__ int n) {
        __shared__ T tile[N];
        #pragma unroll
        for (int i = 0; i < N; ++i) y[i] = sum(tile[i]) + __reduce_add_sync(~0u, n) + later(y[i]);
    } __global__ void plain(int* y) {
        *y = __LINE__ * 1111;
    }"""
    unit = compile_cuda(source, default_arch="sm_75")
    assert (unit.arch, unit.warnings, unit.resolve("plain").line) == ("sm_75", "", 7) and "8888" in unit.program.ptx


@pytest.mark.parametrize("statement", ["h[0] = __hfma2(h[1], h[2], h[3]);", "h->x = __hfma(h->x, h->y, h->y);"])
def test_an_overload_that_an_old_gpu_lacks_names_the_architecture(statement):
    error = failure(kernel(f"auto h = (__nv_bfloat162*)y; {statement}"), default_arch="sm_75")
    assert isinstance(error, NeedsNewerArch) and error.arch == "sm_80"


def test_an_older_architecture_is_assembled_for_the_card():
    program = compile_cuda(kernel("y[0] = 1;"), arch="sm_75").program
    assert program.image_for("sm_75") == program.cubin and ".target sm_75" in program.ptx
    assert program.image_for("sm_89").startswith(b"\x7fELF") and 89 in program.image_for("sm_89")[48:50]  # e_flags
