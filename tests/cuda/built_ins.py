"""OpenCL C's built-in functions as expressions, each with the accuracy that is asked of it."""

import itertools
from typing import NamedTuple

import numpy as np

from runner.settings.formulas.c_types import DTYPES

INTEGERS = ("char", "uchar", "short", "ushort", "int", "uint", "long", "ulong")
ROUNDINGS = ("", "_rte", "_rtz", "_rtp", "_rtn")
LOOSE = 8192  # ulps, for what the standard leaves to the device
FINITE = "isfinite(x) && isfinite(y) && isfinite(z)"
MODEST = " && ".join(f"fabs({n}) < 200 && fabs({n}) > 0.01f" for n in "xyz")
SIGNED_ZEROS = "x != y && x != z && y != z"  # among which either may be the greater


class Call(NamedTuple):
    """In its texts, x, y and z are of the type under test, and n is an int.

    A second result goes to w, which is of that type too, or to the int q.
    """

    expression: str
    ulps: int = 0
    where: str = "1"  # elsewhere the standard leaves it open
    result: str = "T"  # or its scalar type
    terms: float = 0  # where they may cancel: their size, by which its error goes
    is_for_vectors: bool = True


def _each(ulps, names, form="(x)", **more):
    return [Call(f"{name}{form}", ulps, **more) for name in names.split()]


def real_calls(kind):
    is_float = kind == "float"
    calls = [
        *_each(0, "ceil fabs floor logb rint round trunc sign"),
        *_each(2, "cbrt log1p rsqrt degrees radians"),
        *_each(3, "exp exp2 exp10 expm1 log log2 log10 sqrt"),
        *_each(4, "acos acosh asin asinh cos cosh cospi sin sinh sinpi"),
        *_each(5, "acospi asinpi atan atanh atanpi tan tanh"),
        *_each(6, "tanpi"),
        *_each(16, "erf erfc tgamma"),
        *_each(LOOSE, "lgamma"),
        *_each(0, "copysign", "(x, y)", where="y == y"),
        *_each(0, "fdim fmod nextafter remainder step", "(x, y)"),
        *_each(0, "fmax fmin maxmag minmag", "(x, y)", where="x != y"),
        *_each(0, "max min", "(x, y)", where=f"{FINITE} && x != y"),
        *_each(4, "hypot", "(x, y)"),
        *_each(6, "atan2 atan2pi", "(x, y)"),
        *_each(16, "pow powr", "(x, y)"),
        *_each(16, "pown rootn", "(x, n)"),
        Call("x / y", 3),
        Call("ldexp(x, n)"),
        Call("fma(x, y, z)"),
        Call("clamp(x, y, z)", where=f"y < z && {SIGNED_ZEROS}"),
        *_each(4, "mad mix", "(x, y, z)", where=MODEST, terms=200**2),
        Call("smoothstep(x, y, z)", 16, f"{MODEST} && x < y", terms=1),
        Call("bitselect(x, y, z)"),
        *_each(0, "fract modf", "(x, &w)"),
        *(Call(f"({name}(x, &w), w)") for name in ("fract", "modf")),
        Call("sincos(x, &w)", 4),
        Call("(sincos(x, &w), w)", 4),
        Call("frexp(x, &q)"),
        Call("(frexp(x, &q), q)", result="int"),
        Call("remquo(x, y, &q)"),
        Call("(remquo(x, y, &q), q % 128)", result="int"),
        Call("lgamma_r(x, &q)", LOOSE),
        Call("(lgamma_r(x, &q), q)", where="x > 0 || (x == x && x != floor(x))", result="int"),
        Call("ilogb(x)", where="x == x && x != 0", result="int"),
        Call(f"nan(convert_{'uint' if is_float else 'ulong'}N(n))"),
        *_each(0, "isnan isinf isfinite isnormal", result="long"),
        Call("signbit(x)", where="x == x", result="long"),
        *_each(0, "isequal isnotequal isless isgreater islessequal", "(x, y)", result="long"),
        *_each(0, "isgreaterequal islessgreater isordered isunordered", "(x, y)", result="long"),
        Call(f"select(x, y, as_{'int' if is_float else 'long'}N(z))"),
        *(Call(f"convert_floatN{how}(x)", result="float") for how in ROUNDINGS),
        Call("convert_doubleN(x)", result="double"),
        *(
            Call(f"convert_{to}N_sat{how}(x)", result=to)
            for to, how in itertools.product(INTEGERS, ROUNDINGS)
        ),
        *(Call(f"convert_intN{how}(x)", where="fabs(x) < 1e9f", result="int") for how in ROUNDINGS),
    ]
    three, other = f"({kind}3)(x, y, z)", f"({kind}3)(z, x, y)"
    of_scalars = {"is_for_vectors": False}
    calls += [
        Call(f"length({three})", 5, "x == x && y == y && z == z", **of_scalars),
        Call(f"distance({three}, {other})", 9, FINITE, **of_scalars),
        Call(f"normalize({three}).y", 5, **of_scalars),
        *_each(3, "length normalize", **of_scalars),
        Call(f"dot({three}, {other})", 8, MODEST, terms=200**2, **of_scalars),
        Call(f"cross({three}, {other}).x", 8, MODEST, terms=200**2, **of_scalars),
    ]
    if is_float:
        quick = "cos exp exp2 exp10 log log2 log10 recip rsqrt sin sqrt tan"
        tame = "x > 0.01f && x < 1.6f && fabs(x - 1) > 0.1f && fabs(y) < 4 && fabs(y) > 0.01f"
        for prefix in ("half_", "native_"):
            calls += [Call(f"{prefix}{name}(x)", LOOSE, tame) for name in quick.split()]
            calls += [Call(f"{prefix}{name}(x, y)", LOOSE, tame) for name in ("divide", "powr")]
        fast = (
            f"fast_length({three})",
            f"fast_normalize({three}).x",
            f"fast_distance({three}, {other})",
        )
        calls += [Call(text, LOOSE, MODEST, **of_scalars) for text in fast]
    return calls


def integer_calls(kind):
    unsigned, place = f"u{kind.removeprefix('u')}", INTEGERS.index(kind)
    calls = [
        *_each(0, "clz popcount"),
        Call("abs(x)", result=unsigned),
        Call("abs_diff(x, y)", result=unsigned),
        *_each(0, "add_sat sub_sat hadd rhadd max min mul_hi rotate", "(x, y)"),
        *_each(0, "mad_hi mad_sat bitselect select", "(x, y, z)"),
        Call("clamp(x, y, z)", where="y <= z"),
        *(Call(f"x {operator} y", result="long") for operator in ("<<", ">>", "<", "&&", "^")),
        *(Call(f"convert_{to}N{how}(x)", result=to) for to in INTEGERS for how in ("", "_sat")),
        *(
            Call(f"convert_{to}N{how}(x)", result=to)
            for to, how in itertools.product(("float", "double"), ROUNDINGS)
        ),
    ]
    if place < 6:
        calls.append(Call(f"upsample(x, as_{unsigned}N(y))", result=INTEGERS[place + 2]))
    if kind in ("int", "uint"):
        calls += [Call("mul24(x >> 17, y >> 17)"), Call("mad24(x >> 17, y >> 17, z >> 2)")]
    if kind != unsigned:
        calls += [
            Call(f"{name}(({kind}2)(x, y))", result="int", is_for_vectors=False)
            for name in ("any", "all")
        ]
    return calls


def edge_values(kind):
    dtype = np.dtype(DTYPES[kind])
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        values = [
            0,
            1,
            0.5,
            1.5,
            2,
            2.5,
            3,
            0.1,
            100.25,
            255.5,
            2**24 + 2,
            2**31,
            2**63,
            1e20,
            1e-20,
        ]
        values += [1 + limits.eps, 1 - limits.epsneg, limits.tiny, limits.max, np.inf]
        values += [limits.smallest_subnormal, limits.tiny / 3]
        return np.array([*values, *(-dtype.type(value) for value in values), np.nan], dtype)
    limits = np.iinfo(dtype)
    values = [0, 1, 2, 3, 7, 8, 31, 33, 100, 127, limits.max, limits.max - 1, limits.max // 2 + 1]
    values += [limits.max // 3, limits.min, limits.min + 1, -1, -2, -100]
    return np.array([value for value in values if value >= limits.min], dtype)


def arguments(kind):
    """Every pair of edge values, each with a third and with an int."""
    values = edge_values(kind)
    x, y = (side.ravel() for side in np.meshgrid(values, values))
    generator = np.random.default_rng(0)
    counts = [0, 1, -1, 2, -2, 3, -3, 7, 150, -150, 2**24 + 1, -(2**24) - 1, 2**31 - 1, -(2**31)]
    n = np.resize(np.repeat(np.array(counts, np.int32), len(values)), len(x))
    given = {"xs": x, "ys": y, "zs": generator.choice(values, len(x))}
    return {**{name: (kind, array) for name, array in given.items()}, "ns": ("int", n)}


def source_for(kind, calls, lanes):
    """A row of `out` for each call. With vectors, the edge values lie in the last lane."""
    width, last = ("", "") if lanes == 1 else (str(lanes), f".s{lanes - 1:x}")

    def spread(name, scalar):
        return f"{scalar}{width} {name} = 1; {name}{last} = {name}s[i];"

    lines = []
    for row, call in enumerate(calls):
        result = kind if call.result == "T" else call.result
        bits = {"float": "as_uint", "double": "as_ulong"}.get(result, "(ulong)")
        value = f"{bits}(({result})({call.expression.replace('N', width)}){last})"
        inner = " ".join([*(spread(name, kind) for name in "xyz"), spread("n", "int")])
        lines.append(
            f"if ({call.where}) {{ {inner} {kind}{width} w; int{width} q; "
            f"out[{row} * {len(arguments(kind)['xs'][1])} + i] = {value}; }}"
        )
    pointers = ", ".join(f"global const {kind} *{name}s" for name in "xyz")
    head = f"kernel void k({pointers}, global const int *ns, global ulong *out)"
    start = f"size_t i = get_global_id(0); {kind} x = xs[i], y = ys[i], z = zs[i];"
    return "\n".join(
        ["#pragma OPENCL EXTENSION cl_khr_fp64 : enable", head, "{", start, *lines, "}"]
    )


def disagreements(call, kind, first, second):
    """The places at which two rows of bits are further apart than both sides' errors allow."""
    result = kind if call.result == "T" else call.result
    if result not in ("float", "double"):
        return np.flatnonzero(first != second)
    dtype = np.dtype(DTYPES[result])
    ours, theirs = (row.astype(f"u{dtype.itemsize}").view(dtype) for row in (first, second))
    with np.errstate(all="ignore"):
        largest = np.nextafter(np.finfo(dtype).max, dtype.type(0))
        size = np.minimum(np.maximum(abs(ours), abs(theirs)), largest)
        step = np.spacing(np.maximum(size, dtype.type(call.terms)))
        # Rounding may carry the greatest number over into an infinity.
        gap = abs(np.clip(ours, -largest, largest) - np.clip(theirs, -largest, largest))
        is_close = (gap <= 2 * call.ulps * step) & (ours != theirs) & (call.ulps > 0)
    return np.flatnonzero(~(is_close | (first == second) | (np.isnan(ours) & np.isnan(theirs))))
