"""Vectors, structs, images and the rest, on real drivers."""

import random

import pytest
import yaml

from runner.settings.formulas.c_types import TYPES
from tests.support import assert_verified, measure, own_kernel, plan, planted, refusal, write

BOTH = "engine=native,python"


def test_every_type_by_value_and_in_a_buffer(tmp_path, driver):
    """One kernel for each scalar, since all together would be past a driver's limit on bytes."""
    files = {}
    for scalar in {scalar for scalar, _ in TYPES.values()}:
        types = [name for name, (own, _) in TYPES.items() if own == scalar]
        parameters = ", ".join(f"{t} v{t}, global {t} *o{t}" for t in types)
        # With AVX-512, Intel's compiler never returns from adding a char3 for each work-item.
        sums = "".join(f"o{t}[i] += v{t};" for t in types)
        body = f"if (!get_global_id(0)) for (int i = 0; i < 4; i++) {{ {sums} }}"
        pragma = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n" * (scalar == "half")
        files[f"kernel/k_{scalar}.cl"] = f"{pragma}kernel void k({parameters}) {{ {body} }}"
        args = {}
        for name in types:
            lanes = TYPES[name][1]
            args[f"v{name}"] = {"type": name, "value": [*range(1, lanes + 1)] if lanes > 1 else 7}
            args[f"o{name}"] = {"type": f"cl_{name}", "init": "i", "expect": f"o{name} + v{name}"}
        described = {"file": f"k_{scalar}.cl", "entry": "k", "items": 4, "args": args}
        files[f"kernel/k_{scalar}.yaml"] = yaml.safe_dump(described, sort_keys=False)
    summary = measure(tmp_path, *driver, "--config-dir", write(tmp_path, files), "kernel=glob(k_*)")
    assert_verified(summary, "kernel == 'k_half' and not platform_name.str.contains('Intel')")


def test_numpys_names_for_scalars_keep_their_meaning(tmp_path):
    def types(source, *described):
        args = ", ".join(f"a{number}: {text}" for number, text in enumerate(described))
        words = own_kernel(tmp_path, source, f"items: 1\ndefines: {{T: int8}}\nargs: {{{args}}}")
        return [a.type for a in plan("kernel=k", folder=words[1]).tasks[0].config.kernel.args]

    assert types("", "{type: uint16}", "{type: int8, value: 1}", "{type: T}") == [
        "ushort",
        "char",
        "char",
    ]
    assert types("T", "{type: T}", "{type: cl_uint16}") == ["int8", "uint16"]


def random_struct(generator, depth=0):
    """Its body in C, its fields, and the path to each number or vector in it."""
    body, fields, paths = "", {}, []
    for name in (f"m{number}" for number in range(generator.randint(1, 4))):
        length = generator.choice([None, None, 1, 3])
        if depth < 2 and generator.random() < 0.25:
            inner, own, ends = random_struct(generator, depth + 1)
            c_type, fields[name] = f"struct {{ {inner} }}", {"fields": own}
        else:
            c_type = generator.choice(
                ["char", "ushort", "int", "float", "long", "uchar3", "float4", "short2"]
            )
            fields[name] = {"type": c_type, "value": generator.randint(1, 100)}
            ends = [(".y" if c_type[-1].isdigit() else "", fields[name]["value"])]
        body += f"{c_type} {name}{f'[{length}]' if length else ''}; "
        fields[name] |= {"length": length} if length else {}
        index = f"[{length - 1}]" if length else ""
        paths += [(f".{name}{index}{rest}", value) for rest, value in ends]
    return body, fields, paths


def structs_kernel(tmp_path):
    generator, types, parameters, tests, args = random.Random(1), "", "", [], {}
    for number in range(4):
        body, fields, paths = random_struct(generator)
        types += f"typedef struct {{ {body} }} S{number};\n"
        parameters += f"S{number} s{number}, "
        args[f"s{number}"] = {"fields": fields}
        tests += [f"s{number}{path} == {value}" for path, value in paths]
    source = f"{types}kernel void k({parameters}global int *ok) {{ *ok = {' && '.join(tests)}; }}"
    args["ok"] = {"type": "int", "access": "write", "expect": 1}
    return own_kernel(tmp_path, source, yaml.safe_dump({"items": 1, "args": args}, sort_keys=False))


def test_structs_are_laid_out_as_the_compiler_lays_them_out(tmp_path, driver):
    assert_verified(measure(tmp_path, *driver, *structs_kernel(tmp_path), BOTH))


def test_and_as_spirv_has_them(tmp_path, intel, compiler):
    assert_verified(measure(tmp_path, *intel, *structs_kernel(tmp_path), "kernel.via=spirv"))


PAIR = "typedef struct { int a; float b, c; } P; kernel void k(global P *p) {}"
STRUCT_FITS = {
    "right": ("{a: {type: int}, b: {type: float}, c: {type: float}}", None),
    "renamed": ("{x: {type: int}, y: {type: float}, z: {type: float}}", None),
    "raw": ("{bytes: {type: uchar, length: 12}}", None),
    "short": ("{a: {type: int}, b: {type: float}}", "12 bytes, not 8"),
    "types": ("{x: {type: float}, y: {type: int}, z: {type: float}}", "type or place|no float32"),
    "order": (
        "{a: {type: int}, c: {type: float}, b: {type: float}}",
        "c has another type or place",
    ),
}


@pytest.mark.parametrize("via", ["auto", "spirv"])
def test_a_struct_is_checked_against_the_kernel(tmp_path, intel, compiler, via):
    fits = {n: fit for n, fit in STRUCT_FITS.items() if via == "auto" or n != "order"}
    text = "file: k.cl\nentry: k\nitems: 1\nargs: {{p: {{fields: {}}}}}"
    files = {f"kernel/s_{name}.yaml": text.format(fields) for name, (fields, _) in fits.items()}
    write(tmp_path, files | {"kernel/k.cl": PAIR})
    words = "--config-dir", tmp_path, "kernel=glob(s_*)", f"kernel.via={via}"
    summary = measure(tmp_path, *intel, *words).set_index("kernel")
    for name, (_, problem) in fits.items():
        assert summary.status[f"s_{name}"] == ("error" if problem else "ok"), name
        assert (
            not problem or summary.reason.str.contains(f"kernel.args.p.*(?:{problem})")[f"s_{name}"]
        )


def test_a_member_that_looks_like_padding_may_not_be_left_out(tmp_path, intel):
    source = "typedef struct { float m; int id; float4 v; } P; kernel void k(global P *p) {}"
    described = "items: 1\nargs: {p: {fields: {m: {type: float}, v: {type: float4}}}}"
    summary = measure(tmp_path, *intel, *own_kernel(tmp_path, source, described))
    assert "takes a P that also has id" in summary.reason[0]


def test_formulas_take_pythons_words_as_names_and_know_infinity(tmp_path, intel):
    source = "kernel void k(global float *in, float lambda, global float *y) { *y = *in * lambda; }"
    described = """
        items: 1
        args:
          in: {type: float, access: read, init: .inf}
          lambda: {type: float, value: -M_PI}
          y: {type: float, access: write, expect: in * lambda}
        """
    steps = "steps: [{fill: in, value: -.inf}, launch, finish]\nexpect: {y: INFINITY}"
    assert_verified(measure(tmp_path, *intel, *own_kernel(tmp_path, source, described, s=steps)))


ATOMS = """
    items: 6
    args:
      atoms:
        fields:
          id: {type: int, init: i}
          at: {type: float3, init: random, expect: atoms.at * atoms.id}
          mass: {type: float, init: [1, 2, 3, 4, 5, 6]}
      scratch: {kind: local, type: float4, length: 2}
      out: {type: float, access: write, expect: atoms.mass + atoms.at.z}
    local_size: [2]
    """
MOVE = """
    typedef struct { int id; float3 at; float mass; } Atom;
    kernel void k(global Atom *atoms, local float4 *scratch, global float *out) {
        global Atom *own = atoms + get_global_id(0);
        scratch[get_local_id(0)].w = own->mass + own->at.z;
        out[get_global_id(0)] = scratch[get_local_id(0)].w;
        own->at *= own->id + SKEW;
        own->mass += GAIN;
    }
    """


def test_each_field_of_a_buffer_is_verified_by_itself(tmp_path, driver):
    words = "+kernel.defines.SKEW=0,1", "+kernel.defines.GAIN=0,1"
    summary = measure(tmp_path, *driver, *own_kernel(tmp_path, MOVE, ATOMS), *words)
    assert summary.status.tolist() == ["ok", "ok", "wrong_result", "wrong_result"]
    assert summary.unchecked.fillna("").tolist()[:2] == ["", "atoms.mass"]
    assert summary.reason[2].startswith("buffer atoms.at: 18 of 18 numbers are wrong")


def test_the_baseline_computes_fields(tmp_path, worker):
    assert measure(tmp_path, *own_kernel(tmp_path, MOVE, ATOMS), "backend=numpy").median_us[0] > 0


IMAGES = """
    kernel void k(read_only image1d_t line, read_only image3d_t cube, sampler_t linear,
                  write_only image2d_t out) {
        int x = get_global_id(0);
        float between = read_imagef(line, linear, (x + 1) / 8.0f).x;
        int corner = read_imagei(cube, (int4)(1, 0, 2, 0)).w;
        write_imagei(out, (int2)(x % 4, x / 4), (int)rint(2 * between) + corner);
    }
    """
PIXELS = """
    items: 8
    args:
      line: {kind: image, type: float, shape: [8], init: i}
      cube: {kind: image, type: int4, shape: [2, 2, 3], init: 100 * i}
      linear: {kind: sampler, filter: linear, address: repeat, normalized: true}
      out: {kind: image, type: int, shape: [4, 2], access: write, expect: line + (i + 1) % 8 + 900}
    """


@pytest.mark.parametrize("name", ["intel", "pocl"])
def test_images_and_samplers(tmp_path, request, worker, name):
    words = own_kernel(tmp_path, IMAGES, PIXELS, s="steps: [{write: cube}, launch, {read: out}]")
    ways = BOTH, "memory=device,host,host_ptr", "access_flags=true", "reset=false,true"
    assert_verified(measure(tmp_path, *request.getfixturevalue(name), *words, *ways))


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ("line.shape=[8,1]", "takes an image1d_t"),
        ("cube.access=write", "takes an image to read"),
    ],
)
def test_an_image_is_checked_against_the_kernel(tmp_path, intel, compiler, change, problem):
    source = IMAGES.partition("{")[0] + "{}"
    words = *own_kernel(tmp_path, source, PIXELS), f"kernel.args.{change}", "kernel.via=auto,spirv"
    assert measure(tmp_path, *intel, *words).reason.str.contains(problem).all()


def test_a_global_offset_and_sizes_that_round_up(tmp_path, driver):
    source = """kernel void k(global int *out) {
        if (get_global_id(0) - 8 < 5) out[get_global_id(0) - 8] = get_global_size(0);
    }"""
    described = """
        items: 5
        local_size: [4]
        round_up: true
        global_offset: [2 * 4]
        args: {out: {type: int, access: write, expect: 8}}
        """
    words = own_kernel(tmp_path, source, described)
    summary = measure(tmp_path, *driver, *words, BOTH, "dispatch=enqueue,recorded")
    if "backend=opencl" not in driver:
        assert "no global offset" in summary.reason[0]
    else:
        assert_verified(summary, "engine == 'python' and dispatch == 'recorded'")
        assert set(summary.kernel_global_offset) == {"8"}


def test_access_reaches_the_driver_only_if_asked(tmp_path, intel, sycl):
    spy = f"""
        import sys
        if "runner.measuring.worker" in sys.orig_argv:
            from runner import backends
            backends.load("opencl")
            from runner.backends.opencl.memories import Memories
            def allocate(self, buffer, size, honest=Memories.allocate):
                memory = honest(self, buffer, size)
                print(buffer.argument.name, memory.binding.flags, file=open("{tmp_path}/log", "a"))
                return memory
            Memories.allocate = allocate
        """
    for flags, expected in (("false", ["a 1", "b 1", "out 1"]), ("true", ["a 4", "b 4", "out 2"])):
        write(tmp_path, {"log": ""})
        assert_verified(measure(tmp_path, *intel, f"access_flags={flags}", planted(tmp_path, spy)))
        assert (tmp_path / "log").read_text().splitlines()[:3] == expected
    assert "no access flags" in measure(tmp_path, *sycl, "access_flags=true").reason[0]


@pytest.mark.parametrize(
    ("argument", "problem"),
    [
        ("{type: float4, value: [1, 2, 3]}", "x.value (in {}): has 3 numbers, where 4 belong"),
        ("{type: half, value: 1e6}", "is no half"),
        ("{type: float5}", "A vector is written as in float4"),
        ("{fields: {a: {type: int, value: 1}, b: {type: int}}}", "x.fields.b.value"),
        ("{fields: {a: {type: int, vaule: 1}}}", "Did you mean value?"),
        ("{fields: {a: {type: int}}, init: 1}", "Give it to each field"),
        ("{fields: [a, b]}", "takes `name: {{type: ...}}` pairs"),
        ("{fields: {a: {type: int, expect: x.b}}}", "Did you mean x.a?"),
        ("{fields: {a: {type: int, expect: x}}}", "is no number"),
        ("{type: float2, expect: x.z}", "x.z in 'x.z' is no number"),
        ("{type: float2, init: [1, 2, 3]}", "has 3 numbers, but 4 elements hold 2 each"),
        ("{fields: {a: {type: int4, length: 2000}}}", "limit of 4,096 numbers"),
        ("{kind: image, type: float}", "takes 1 to 3 sides"),
        ("{kind: image, type: float3, shape: [2]}", "no type for pixels"),
        ("{kind: sampler, address: repeat}", "normalized: true"),
        ("{kind: sampler, type: int}", "does not apply to a sampler"),
        ("{type: float, expect: x.__class__}", "x.__class__"),
    ],
)
def test_a_description_that_cannot_be_is_refused(tmp_path, argument, problem):
    words = own_kernel(tmp_path, "", f"items: 4\nargs: {{x: {argument}}}")
    assert problem.format(words[1] / "kernel/k.yaml") in refusal(*words)
