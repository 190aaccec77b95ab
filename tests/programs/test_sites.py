"""What is read from the source at a call."""

import pytest

from workbench.programs.sites import Place, Site, SourceFile


def site(body, callee="cudaMalloc"):
    """The call on the line that has a `//`."""
    text = f"void f() {{\n{body}\n}}"
    line = text[: text.index("//")].count("\n") + 1
    return Site(callee, [Place("a.cu", line)], {"a.cu": SourceFile(text, "")})


@pytest.mark.parametrize(
    "body, ignored",
    [
        ("cudaMalloc(&p, 4); //", True),
        ("if (n) cudaMalloc(&p, 4); //", True),
        ("for (;;) f(), cudaMalloc(&p,  //\n 4);", True),
        (" auto e = cudaMalloc(&p, 4); //", True),
        (" cudaError_t e = cudaMalloc(&p, 4); //\ne = cudaFree(p);\ncheck(e);", True),
        ("#define GET(p) cudaMalloc(&p, 4)\nGET(x); //", True),
        ("#define GET(p) cudaMalloc(&p, 4)\nCHECK(GET(x)); //", False),
        ("#define GET(p) CHECK(cudaMalloc(&p, 4))\nGET(x); //", False),
        ("#define GET(p) { auto e = cudaMalloc(&p, 4); if (e) exit(1); }\nGET(x); //", False),
        ("CHECK(cudaMalloc(&p, 4)); //", False),
        ("CHECK(\ncudaMalloc(&p, 4), //\n 1);", False),
        ("return cudaMalloc(&p, 4); //", False),
        ("std::cout << cudaMalloc(&p, 4); //", False),
        ("e = n ? 0 : cudaMalloc(&p, 4); //", False),
        (" cudaError_t e;\nif (n) e = cudaMalloc(&p, 4); //\nelse e = cudaFree(p);\ncheck(e);", False),
        (" cudaError_t e = x;\nwhile (e)\n e = cudaMalloc(&p, 4); //", False),
        ("#define CHECK if (e) exit(1)\n cudaError_t e = cudaMalloc(&p, 4); //\nCHECK;", False),
        ("this->status = cudaMalloc(&p, 4); //", False),
    ],
)
def test_whether_a_result_is_ignored(body, ignored):
    assert site(body).ignores_result == ignored


@pytest.mark.parametrize(
    "body, name, pointee",
    [
        ("double *d_x;\ncudaMalloc((void **)&d_x, n * sizeof *d_x); //", "d_x", "double"),
        ("unsigned char image[W * H], *a = 0, *d;\ncudaMalloc(&d, 1); //", "d", "unsigned char"),
        (
            "struct S { int n; float* cells; } s;\ncudaMalloc(reinterpret_cast<void**>(&s.cells), 4); //",
            "s.cells",
            "float",
        ),
        ("long long *d[2];\ncudaMalloc((void**)&(d[i]), 8); //", "d[i]", "long long"),
    ],
)
def test_an_allocation_has_its_variables_name_and_type(body, name, pointee):
    assert (site(body).variable, site(body).pointee) == (name, pointee)
