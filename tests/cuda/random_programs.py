"""Seeded, random OpenCL C whose results the standard fixes to the last bit."""

import contextlib
import random

from runner.backends.cuda.translation import translate
from runner.errors import Unsupported
from tests.cuda.built_ins import INTEGERS, ROUNDINGS

SCALARS = (*INTEGERS, "float")
WIDTHS = (1, 2, 3, 4, 8, 16)
BYTES = {name: 1 << place // 2 for place, name in enumerate(INTEGERS)} | {"float": 4}
HALVES = ("lo", "hi", "even", "odd")
SEEDS = 64  # the numbers in the buffer `seeds`


def named(scalar, width):
    return scalar if width == 1 else f"{scalar}{width}"


def _signed(scalar):
    return "int" if scalar == "float" else scalar.removeprefix("u")


class Writer:
    """Each block has a few variables, changes them, and gives all their lanes."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.variables = {}

    def _seed(self, scalar):
        seed = f"seeds[(i + {self.random.randrange(SEEDS)}) % {SEEDS}]"
        return f"(float)((short){seed} / 256) * 0.25f" if scalar == "float" else f"({scalar}){seed}"

    def _variable(self, scalar, width):
        return self.variables.setdefault((scalar, width), f"{scalar}_{width}")

    def _swizzle(self, width, source_width, distinct=False):
        pick = self.random.sample if distinct else lambda own, k: self.random.choices(own, k=k)
        lanes = pick(range(source_width), width)
        if source_width == 2 * width and self.random.random() < 0.5:
            return self.random.choice(HALVES)
        if source_width <= 4 and width <= 4 and self.random.random() < 0.5:
            return "".join("xyzw"[lane] for lane in lanes)
        return "s" + "".join(f"{lane:x}" for lane in lanes)

    def expression(self, scalar, width, depth):
        if depth == 0:
            return self._variable(scalar, width)
        forms = [self._swizzled, self._converted, self._chosen, self._binary, self._binary]
        forms += [self._literal] if width > 1 else []
        forms += [self._compared] if scalar in INTEGERS[::2] else []
        forms += [self._reinterpreted, self._function, self._shifted] if scalar != "float" else []
        text = self.random.choice(forms)(scalar, width, depth - 1)
        return f"(({scalar})({text}))" if width == 1 else f"({text})"

    def _swizzled(self, scalar, width, depth):
        source = self.random.choice(WIDTHS[1:])
        return f"{self.expression(scalar, source, depth)}.{self._swizzle(width, source)}"

    def _literal(self, scalar, width, depth):
        if self.random.random() < 0.3:
            part = self.random.choice([self.expression(scalar, 1, depth), "flag", "true", "!flag"])
            return self.random.choice(["({})({})", "({}){}"]).format(named(scalar, width), part)
        parts, left = [], width
        while left:
            own = self.random.choice([own for own in WIDTHS if own <= left and own < width])
            parts.append(self.expression(scalar, own, depth if not parts else 0))
            left -= own
        return f"({named(scalar, width)})({', '.join(parts)})"

    def _converted(self, scalar, width, depth):
        source = self.random.choice(INTEGERS[:4] if scalar == "float" else SCALARS)
        how = "" if scalar == "float" else self.random.choice(["", "_sat"])
        how = f"_sat{self.random.choice(ROUNDINGS)}" if source == "float" else how
        return f"convert_{named(scalar, width)}{how}({self.expression(source, width, depth)})"

    def _reinterpreted(self, scalar, width, depth):
        size = BYTES[scalar] * width
        sources = [(s, w) for s in INTEGERS for w in WIDTHS if BYTES[s] * w == size and w != 3]
        source = self.random.choice(sources) if width != 3 else (f"u{_signed(scalar)}", 3)
        return f"as_{named(scalar, width)}({self.expression(*source, depth)})"

    def _chosen(self, scalar, width, depth):
        first, second = (self.expression(scalar, width, own) for own in (depth, 0))
        condition = self.expression(_signed(scalar), self.random.choice([1, width]), 0)
        if "_1" in condition[-2:] or self.random.random() < 0.5:
            return f"{condition} ? {first} : {second}"
        return f"select({first}, {second}, {condition})"

    def _binary(self, scalar, width, depth):
        first = self.expression(scalar, width, depth)
        second = self.expression(scalar, self.random.choice([1, width]), 0)
        operators = "+-*" if scalar == "float" else "&|^"
        if scalar.startswith("u"):  # a signed sum may overflow, as may two ushorts' product
            operators += "+-*" if width > 1 or scalar != "ushort" else "+-"
        sides = self.random.sample([first, second], 2)
        return f" {self.random.choice(operators)} ".join(sides)

    def _shifted(self, scalar, width, depth):
        count = self.expression(scalar, self.random.choice([1, width]), 0)
        return f"{self.expression(scalar, width, depth)} {self.random.choice(['<<', '>>'])} {count}"

    def _compared(self, scalar, width, depth):
        compared = self.random.choice([s for s in SCALARS if _signed(s) == scalar])
        operator = self.random.choice(["<", "<=", "==", "!=", "&&", "||"])
        first, second = self.expression(compared, width, depth), self._variable(compared, width)
        return f"{first} {operator} {second}"

    def _function(self, scalar, width, depth):
        first, second = self.expression(scalar, width, depth), self._variable(scalar, width)
        if self.random.random() < 0.3:
            return self.random.choice([f"clz(flag ? {first} : {second})", f"~{first}"])
        name = self.random.choice(["add_sat", "sub_sat", "rhadd", "max", "mul_hi", "rotate"])
        return f"{name}({first}, {second})"

    def _assignment(self):
        scalar, width = self.random.choice(SCALARS), self.random.choice(WIDTHS[1:])
        target = self._variable(scalar, width)
        while width > 1 and self.random.random() < 0.7:
            narrower = self.random.choice([own for own in WIDTHS if own <= width])
            target = f"({target})" if self.random.random() < 0.4 else target
            target, width = f"{target}.{self._swizzle(narrower, width, distinct=True)}", narrower
        operators = ["=", "+="] if scalar == "float" else ["=", "^=", ">>="]
        return f"{target} {self.random.choice(operators)} {self.expression(scalar, width, 3)};"

    def block(self):
        self.variables = {}
        statements = [self._assignment() for _ in range(2)]
        declared, mixed = [], []
        for (scalar, width), name in self.variables.items():
            lanes = ", ".join(self._seed(scalar) for _ in range(width))
            declared.append(f"{named(scalar, width)} {name} = ({named(scalar, width)})({lanes});")
            for lane in [f".s{n:x}" for n in range(width)] if width > 1 else [""]:
                bits = f"as_uint({name}{lane})" if scalar == "float" else f"{name}{lane}"
                mixed += [f"sum = sum * 31 + {bits};"] if name in "".join(statements) else []
        return " ".join([*declared, "\n", *statements, "\n", *mixed])

    def layout(self, number):
        """A struct, and a block that gives its size, its alignment and its members' offsets."""
        packing = self.random.choice(["", "", "packed", "aligned(32)", "packed, aligned(4)"])
        members = []
        for place in range(self.random.randint(1, 5)):
            width = 1 if "packed" in packing else self.random.choice(WIDTHS[:5])
            kind = named(self.random.choice([*SCALARS, "double"]), width)
            if number and not packing and self.random.random() < 0.3:
                kind = f"S{self.random.randrange(number)}"
            array = self.random.choice(["", "", "[3]"])
            own = self.random.choice(["", "", "", " __attribute__((aligned(16)))"])
            members.append(f"{kind} m{place}{array}{own};")
        attribute = f"__attribute__(({packing}))" if packing else ""
        before, after = self.random.sample([attribute, ""], 2)
        word = self.random.choice(["struct", "struct", "struct", "union"])
        declaration = f"typedef {word} {before} {{ {' '.join(members)} }} {after} S{number};"
        facts = [f"sizeof(S{number})", "(char *)&holder.own - (char *)&holder"]
        facts += [f"(char *)&holder.own.m{n} - (char *)&holder.own" for n in range(len(members))]
        sums = " ".join(f"sum = sum * 1000 + ({fact});" for fact in facts)
        return declaration, f"struct {{ char first; S{number} own; }} holder; {sums}"


def program(seed, blocks, layouts, items):
    """Its source, and the text behind each row of its `out`."""
    writer = Writer(seed)
    structs = []
    while len(structs) < layouts:
        struct = writer.layout(len(structs))
        with contextlib.suppress(Unsupported):  # as an alignment that CUDA would lower is
            translate("".join(declaration for declaration, _ in [*structs, struct]))
            structs.append(struct)
    bodies = [*(writer.block() for _ in range(blocks)), *(body for _, body in structs)]
    lines = ["#pragma OPENCL EXTENSION cl_khr_fp64 : enable", "#pragma OPENCL FP_CONTRACT OFF"]
    lines += [declaration for declaration, _ in structs]
    lines += ["kernel void k(global const ulong *seeds, global ulong *out) {"]
    lines += ["size_t i = get_global_id(0); bool flag = seeds[i] & 4;"]
    lines += [
        f"{{ ulong sum = 0; {body} out[{row} * {items} + i] = sum; }}"
        for row, body in enumerate(bodies)
    ]
    shown = [*(body.split("\n")[1] for body in bodies[:blocks]), *(own for own, _ in structs)]
    return "\n".join([*lines, "}"]), shown
