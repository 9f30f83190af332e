"""Seeded sequences with loops in loops, whose steps depend on the indices in every way."""

import random

import yaml

SOURCE = """kernel void k(global const int *x, global int *y, int n, float f) {
    y[get_global_id(0)] = x[get_global_id(0)] % 1000 + n + (int)f;
}"""
DESCRIPTION = """
    items: 8
    args:
      x: {type: int, access: read, init: random}
      y: {type: int}
      n: {type: int, value: 1}
      f: {type: float, value: 0}
    """
BUFFERS = {name: {"type": "int", "length": 8, "init": "random"} for name in "abc"}
BUFFERS["wide"] = {"type": "int", "length": 128, "init": "i"}
# Each gives 0 to 3. Some have no plain counterpart in C.
SMALL = "{} % 4", "({} - 2) % 4", "min({}, 3)", "abs({} - 2) % items // 2", "2 ** ({} % 2)"
REALS = "{} * 1.5", "{}", "sqrt({} * 50)", "items / ({} + 1)"


class _Generator:
    def __init__(self, seed, verbs):
        self.random = random.Random(seed)
        self.verbs = verbs

    def number(self, indices, forms=SMALL):
        if not indices or self.random.random() < 0.3:
            return "1"
        names = self.random.sample(indices, self.random.randint(1, len(indices)))
        return self.random.choice(forms).format(f"({' + '.join(names)})")

    def steps(self, indices, depth):
        return [s for _ in range(self.random.randint(1, 3)) for s in self.step(indices, depth)]

    def step(self, indices, depth):
        verb = self.random.choice([*self.verbs, *["launch", "repeat", "repeat"][: 3 - depth]])
        first, second = self.random.sample("abc", 2)
        part = {"offset": self.number(indices)}
        if self.random.random() < 0.5:
            part["length"] = f"1 + {self.number(indices)}"
        match verb:
            case "launch":
                return [self.launch(indices, first, second)]
            case "fill":
                return [{"fill": first, "value": self.number(indices)} | part]
            case "copy":
                return [{"copy": first, "to": second} | part]
            case "swap":
                return [{"swap": [first, second]}]
            case "write":
                return ["finish", {"write": first} | part]
            case "read":
                return [{"read": first} | part]
            case "event":
                launch = self.launch(indices, first, second) | {"event": "e", "after": "e"}
                return [launch, *self.random.choice([[], [{"wait": "e"}], ["poll"]])]
            case "late read":
                return [{"read": first, "blocking": False} | part]
            case "compute":
                place = self.number(indices)
                fold = self.random.choice(["sum({})", "argmax({})", "min({})", "{}[1]"])
                value = f"({fold.format(first)} + s + {place}) % 7"
                launch = self.launch(indices, first, second)
                launch["args"] = {"n": "s", "f": f"s / 2 + {self.number(indices)}"}
                return [{"read": first}, {"compute": {"s": value}}, launch]
            case "repeat" | "until":
                return [self.loop(indices, depth, ends=verb == "until" and depth < 2)]
        return [verb]

    def launch(self, indices, first, second):
        options = {
            "args": {"n": self.number(indices), "f": self.number(indices, REALS)},
            "global_size": [f"8 - {self.number(indices)}"],
            "bind": {
                "x": {"buffer": "wide", "offset": f"32 * ({self.number(indices)})"},
                "y": first,
            },
        }
        chosen = {name: value for name, value in options.items() if self.random.random() < 0.35}
        return {"launch": "k", "bind": {"x": second, "y": first}} | chosen

    def loop(self, indices, depth, ends):
        index = "tuv"[min(depth, 2)] * (1 + depth // 3)
        count = self.number(indices) if self.random.random() < 0.25 else self.random.randint(2, 7)
        body = self.steps([*indices, index], depth + 1) if depth < 3 else ["flush"]
        loop = {"repeat": count, "index": index, "steps": body}
        if ends:
            body.append({"read": "a"})
            loop["until"] = {"buffer": "a", "below": f"10 * {index}"}
        return loop


WORK = "launch", "fill", "copy", "swap"
EVERYTHING = *WORK, "write", "read", "event", "late read", "finish", "flush", "until"


CONTROLLED = *WORK, "compute", "compute", "finish", "flush", "until", "until"


def random_loop(seed, verbs=EVERYTHING):
    """The text of a sequence for the kernel above. With WORK, the host only writes and reads."""
    generator = _Generator(seed, verbs)
    start = [{"write": "a"}, {"launch": "k", "bind": {"x": "a", "y": "b"}, "event": "e"}]
    start += [{"compute": {"s": 1}}] if "compute" in verbs else []
    steps = [*start, generator.loop([], 0, False), *generator.steps([], 1), {"read": "b"}, "finish"]
    return yaml.safe_dump({"buffers": BUFFERS, "steps": steps}, sort_keys=False)
