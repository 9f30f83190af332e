"""The translation to CUDA must compute what OpenCL does.

On a card, both APIs run each program. Without one, g++ builds the translation with the host's maths
library in the place of CUDA's, and Intel's runtime runs the original.
"""

import contextlib
import itertools

import numpy as np
import pytest

from tests.cuda import built_ins, random_programs
from tests.cuda.running import Device, Host, outputs_of
from tests.support import own_kernel

ON_THE_CARD, ON_THE_HOST = pytest.mark.gpu, pytest.mark.slow

# Where the OpenCL side itself breaks the standard. For each call that starts so: where it does not.
RIGHT_ONLY_WHERE = {
    "host": {
        "step": "x == x && y == y",
        "fmod": "isnormal(x) || fabs(x) != fabs(y)",  # some CPUs leave a denormal as it is
        "convert_uintN_sat": "x == x",
        "normalize((": built_ins.FINITE,
        "mad_sat": "sizeof x < 4",
    },
    "card": {
        "sign(": "x != 0",
        "tanpi": "x != floor(x)",
        "fract": "x != 0 && !isinf(x)",
        "(lgamma_r": "0",
        "normalize((": f"{built_ins.FINITE} && (isnormal(x) || isnormal(y) || isnormal(z))",
        "normalize(x": "x != 0 && isfinite(x)",
        "smoothstep": "sizeof x < 8",
        "mad_sat": "sizeof x < 8",
        **{f"convert_{to}N_sat": "x == x" for to in built_ins.INTEGERS},
    },
}


@contextlib.contextmanager
def _closing(*sides):
    yield sides
    for side in sides:
        side.close()


@pytest.fixture(scope="module")
def card(cuda):
    with _closing(Device("backend=opencl", "device=gpu"), Device(*cuda)) as sides:
        yield sides


@pytest.fixture(scope="module")
def host(intel):
    with _closing(Device(*intel), Host()) as sides:
        yield sides


def places(on_the_host, on_the_card):
    """Parameters that begin with the name of a fixture. The host gets few, since g++ is slow."""
    return [
        *(pytest.param("host", *own, marks=ON_THE_HOST) for own in on_the_host),
        *(pytest.param("card", *own, marks=ON_THE_CARD) for own in on_the_card),
    ]


@pytest.mark.parametrize(
    ("place", "kind", "lanes"),
    places(
        [("float", 1), ("double", 3), ("long", 3)],
        itertools.product(("float", "double", *built_ins.INTEGERS), (1, 3)),
    ),
)
def test_each_built_in_function_at_its_edges(request, tmp_path, place, kind, lanes):
    is_real = kind in ("float", "double")
    calls = built_ins.real_calls(kind) if is_real else built_ins.integer_calls(kind)
    calls = [call for call in calls if call.is_for_vectors or lanes == 1]
    for start, where in RIGHT_ONLY_WHERE[place].items():
        calls = [
            own._replace(where=f"({own.where}) && ({where})")
            if own.expression.startswith(start)
            else own
            for own in calls
        ]
    inputs, source = built_ins.arguments(kind), built_ins.source_for(kind, calls, lanes)
    sides, items = request.getfixturevalue(place), len(inputs["xs"][1])
    opencl, cuda = outputs_of(sides, tmp_path, source, inputs, len(calls), items)
    assert opencl.any(axis=1).mean() > 0.9
    problems = []
    for call, ours, theirs in zip(calls, cuda, opencl, strict=True):
        wrong = built_ins.disagreements(call, kind, ours, theirs)
        problems += [
            f"{call.expression} at {[array[i].item() for _, array in inputs.values()]}: "
            f"{ours[i]:x}, not {theirs[i]:x} ({len(wrong)} in all)"
            for i in wrong[:: max(len(wrong) // 3, 1)][:3]
        ]
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize(
    ("place", "seed"), places([(0,), (1,), (2,)], [(seed,) for seed in range(12)])
)
def test_random_expressions_and_layouts(request, tmp_path, place, seed):
    items = random_programs.SEEDS
    source, texts = random_programs.program(seed, blocks=30, layouts=20, items=items)
    numbers = np.random.default_rng(seed).integers(0, 2**64, items, np.uint64)
    numbers[::4] >>= np.uint64(61)  # so that some are equal, and some are zero
    sides = request.getfixturevalue(place)
    opencl, cuda = outputs_of(
        sides, tmp_path, source, {"seeds": ("ulong", numbers)}, len(texts), items
    )
    assert opencl.any(axis=1).all()
    differing = [text for text, a, b in zip(texts, opencl, cuda, strict=True) if (a != b).any()]
    assert not differing, "\n".join(differing)


@ON_THE_CARD
@pytest.mark.parametrize("kind", ["float", "double"])
def test_halves_are_rounded_alike(tmp_path, card, kind):
    x = np.concatenate(
        [built_ins.edge_values(kind), np.geomspace(1e-9, 1e5, 200) * (-1) ** np.arange(200)]
    )
    stores = [f"vstore_half{how}(xs[i], 0, own);" for how in built_ins.ROUNDINGS]
    stores += [
        f"vstorea_half3_rtp(({kind}3)(xs[i]), 0, own);",
        f"vstore_half2(({kind}2)(xs[i]), 0, own);",
    ]
    rows = (
        f"{store} out[{row} * {len(x)} + i] = isnan(xs[i]) ? isnan(vload_half(0, own)) "
        ": as_uint(vload_half2(0, own).x);"
        for row, store in enumerate(stores)
    )
    source = f"""#pragma OPENCL EXTENSION cl_khr_fp64 : enable
        kernel void k(global const {kind} *xs, global ulong *out) {{
            size_t i = get_global_id(0); ulong room = 0; half *own = (half *)&room; {" ".join(rows)}
        }}"""
    inputs = {"xs": (kind, x.astype(built_ins.DTYPES[kind]))}
    opencl, cuda = outputs_of(card, tmp_path, source, inputs, len(stores), len(x))
    assert opencl.any()
    assert np.array_equal(opencl, cuda)


PIXELS = {"float": "f", "half": "f", "uchar, normalized: true": "f", "short, normalized: true": "f"}
PIXELS |= {"char": "i", "ushort": "ui", "int": "i"}


@ON_THE_CARD
@pytest.mark.parametrize(("pixel", "channels"), list(itertools.product(PIXELS, ("", "2", "4"))))
def test_images_are_read_and_written_alike(tmp_path, card, pixel, channels):
    suffix, (scalar, comma, more) = PIXELS[pixel], pixel.partition(",")
    kind = {"f": "float", "i": "int", "ui": "uint"}[suffix]
    filters = ["NEAREST", "LINEAR"] if suffix == "f" else ["NEAREST"]
    ways = [("FALSE", "CLAMP"), ("FALSE", "CLAMP_TO_EDGE")]
    ways += [("TRUE", own) for own in ("CLAMP", "CLAMP_TO_EDGE", "REPEAT", "MIRRORED_REPEAT")]
    samplers, reads = [], []
    for number, ((normal, address), how) in enumerate(itertools.product(ways, filters)):
        flags = f"CLK_NORMALIZED_COORDS_{normal} | CLK_ADDRESS_{address} | CLK_FILTER_{how}"
        samplers.append(f"constant sampler_t S{number} = {flags};")
        at = "at / 4" if normal == "TRUE" else "at"
        reads.append(f"out[{number} * 64 + i] = read_image{suffix}(in, S{number}, {at});")
    source = f"""{" ".join(samplers)}
        kernel void k(read_only image2d_t in, write_only image2d_t copy, global {kind}4 *out) {{
            int i = get_global_id(0), x = i % 8, y = i / 8;
            float2 at = (float2)(x, y) - 1.75f; {" ".join(reads)}
            {kind}4 wide = convert_{kind}4((int4)(1, -1, 3, 5) * (i - 20) * 997);
            write_image{suffix}(copy, (int2)(x, y), wide / {"9000" if suffix == "f" else "1"});
        }}"""
    image = f"kind: image, type: cl_{scalar}{channels}{comma}{more}"
    described = f"""
        items: 64
        args:
          in: {{{image}, shape: [4, 4], init: 7 * i + 3}}
          copy: {{{image}, shape: [8, 8], access: write}}
          out: {{type: {kind}, length: {4 * 64 * len(reads)}}}
        """
    words = own_kernel(tmp_path, source, described)
    opencl, cuda = (wait() for wait in [side.start(words) for side in card])
    assert opencl["out"].any()
    np.testing.assert_allclose(cuda["out"], opencl["out"], rtol=1e-5)
    assert cuda["copy"].tobytes() == opencl["copy"].tobytes()
