"""Users' loops on real drivers, against what a few lines of Python say that they do."""

import random

import pytest
import yaml

from tests.support import (
    NOT_IN_CUDA,
    ROOT,
    assert_verified,
    measure,
    own_kernel,
    patched,
    refusal,
    table_of,
)

BOTH = "engine=native,python"
ADD = """kernel void k(global const int *x, global int *y, int n) {
    y[get_global_id(0)] = x[get_global_id(0)] + n;
}"""
ARGS = """
    items: 8
    args:
      x: {type: int, access: read, init: i}
      y: {type: int, access: write, expect: x + n}
      n: {type: int, value: 1}
    """


@pytest.mark.parametrize(
    "name", ["stencil", "elimination", "search", "blur", "particles", "layers"]
)
def test_the_examples(tmp_path, driver, name):
    words = "--config-dir", ROOT / "examples", f"experiment={name}", "memory=device,shared"
    summary = measure(tmp_path, *driver, *words, BOTH)
    if name == "blur" and "backend=sycl" in driver:
        assert set(summary.reason) == {"backend=sycl has no images"}
    else:
        assert (
            assert_verified(summary, "kernel == 'blur' and memory == 'shared'")
            .unchecked.isna()
            .all()
        )
    assert sum(len(p.read_text().splitlines()) for p in ROOT.glob(f"examples/*/{name}.yaml")) <= 30


def random_program(generator):
    """A sequence, with what it should leave in each buffer as that program's `expect`."""
    initial = {name: [100 * place + i for i in range(8)] for place, name in enumerate("abc")}
    data, steps = {name: list(values) for name, values in initial.items()}, []
    for _ in range(12):
        first, second = generator.sample("abc", 2)
        length = generator.randint(1, 8)
        start, to = (generator.randint(0, 8 - length) for _ in range(2))
        part, number = {"offset": start, "length": length}, generator.randint(1, 9)
        match generator.choice(["fill", "copy", "write", "read", "swap", "loop", "barrier"]):
            case "fill":
                steps.append({"fill": first, "value": number} | part)
                data[first][start : start + length] = [number] * length
            case "copy":
                steps.append({"copy": first, "to": second, "to_offset": to} | part)
                data[second][to : to + length] = data[first][start : start + length]
            case "write":
                steps.append({"write": first} | part)
                data[first][start : start + length] = initial[first][start : start + length]
            case "read":
                steps.append({"read": first} | part)
            case "swap":
                steps.append({"swap": [first, second]})
                data[first], data[second] = data[second], data[first]
            case "loop":
                launch = {"launch": None, "bind": {"x": first, "y": second}, "args": {"n": "t * t"}}
                steps.append(
                    {"repeat": number, "index": "t", "steps": [launch, {"swap": [first, second]}]}
                )
                for t in range(number):
                    data[first], data[second] = [x + t * t for x in data[first]], data[first]
            case _:
                steps.append("barrier")
    buffers = {n: {"type": "int", "init": initial[n], "expect": data[n]} for n in initial}
    return yaml.safe_dump({"buffers": buffers, "steps": [*steps, "finish"]}, sort_keys=False)


def test_random_programs(tmp_path, driver):
    generator = random.Random(2)
    programs = {f"p{number}": random_program(generator) for number in range(6)}
    words = *own_kernel(tmp_path, ADD, ARGS, **programs), BOTH, "memory=device,shared"
    assert len(assert_verified(measure(tmp_path, *driver, *words))) == 24


def test_intels_usm(tmp_path, intel):
    generator = random.Random(4)
    programs = {f"p{number}": random_program(generator) for number in range(3)}
    words = *own_kernel(tmp_path, ADD, ARGS, **programs), BOTH, "memory=glob(usm_*)"
    assert len(assert_verified(measure(tmp_path, *intel, *words))) == 18
    words = "--config-dir", ROOT / "examples", "experiment=layers", "memory=usm_device", BOTH
    assert_verified(measure(tmp_path, *intel, *words))


HALVING = """
    steps:
      - write: x
      - repeat: 9
        until: {buffer: x, below: loops}
        steps:
          - {launch: k, args: {n: -10}}
          - swap: [x, y]
          - {read: x, length: 1}
      - mark: done
      - {launch: k, args: {n: 1000}}
      - read: y
    expect: {y: "max(ceil(loops / 10) * 10 - 10, -40) + i + 1000"}
    """


@pytest.mark.parametrize("expect", ["x + n", "null"])
def test_what_follows_a_loop_has_the_names_that_its_last_pass_left(tmp_path, driver, expect):
    words = own_kernel(
        tmp_path, ADD, ARGS.replace("init: i", "init: 50 + i") + "loops: 1", s=HALVING
    )
    ways = "kernel.loops=45,35,25", f"kernel.args.y.expect={expect}", "queue.profiling=true"
    summary = assert_verified(measure(tmp_path, *driver, *words, *ways, BOTH))
    assert summary.launches_per_wait.tolist() == [2, 2, 3, 3, 4, 4]
    assert summary.unchecked.fillna("").tolist() == ["x" * (expect == "null")] * 6
    assert (summary.mark_done_us > 0).all()
    events = table_of(summary, "events").query("not warmup and kind == 'launch'")
    per_sample = events.groupby(["cell_id", "sample"]).size().groupby("cell_id").max()
    assert set(table_of(summary, "events").query("step == '2.3'").name) == {"x"}
    assert per_sample[summary.cell_id].tolist() == summary.launches_per_wait.tolist()


def test_each_sample_has_its_own_number_of_launches(tmp_path, intel):
    source = "kernel void k(global int *left) { *left -= 1; }"
    described = "items: 1\nargs: {left: {type: int, init: 7, expect: left - 1}}"
    steps = "steps: [{repeat: 50, until: {buffer: left, equals: 0}, steps: [launch, read: left]}]"
    words = *own_kernel(tmp_path, source, described, s=steps), "reset=false,true"
    summary = assert_verified(measure(tmp_path, *intel, *words))
    assert summary.launches_per_wait.tolist() == [50, 7]
    assert summary.unended_percent.tolist() == [100, 0]
    assert table_of(summary, "samples").query("not reset").launches.tolist()[:2] == [7, 50]


@pytest.mark.parametrize("dropped", ["SetArgument", "Fill", "Copy", "Read"])
def test_a_step_that_an_engine_drops_is_caught(tmp_path, intel, dropped):
    steps = """
        buffers: {spare: {type: int, length: 8}}
        steps:
          - {fill: x, value: 3, offset: 2}
          - {repeat: 3, index: t, steps: [{launch: k, args: {n: t}}]}
          - {copy: y, to: spare}
          - {read: spare, offset: 4}
          - finish
        """
    fault = f"""
        from runner.script import layout, steps
        def place(self, given, honest=layout.Layout.place):
            return honest(self, [step for step in given if type(step) is not steps.{dropped}])
        layout.Layout.place = place
        """
    words = own_kernel(tmp_path, ADD, ARGS, s=steps)
    assert measure(tmp_path, *intel, *words, patched(tmp_path, fault)).status[0] == "wrong_result"


def test_a_write_to_what_is_only_read_is_noticed(tmp_path, intel):
    source = ADD.replace("\n}", "((global int *)x)[get_global_id(0)] = -1; }")
    files = {"whole": "steps: [write: x, launch, finish]", "window": WINDOWS.format(256)}
    summary = measure(tmp_path, *intel, *own_kernel(tmp_path, source, ARGS, **files))
    assert (summary.unchecked[0], summary.status[1]) == ("x", "wrong_result")
    assert "buffer arena" in summary.reason[1]


def test_launches_may_change_vectors_fields_and_local_memory(tmp_path, driver):
    source = """
        typedef struct { char a; long b; } P;
        kernel void k(P p, int2 v, local int *row, global long *sum) {
            row[0] = v.x * v.y;
            *sum += p.a * p.b + row[0];
        }"""
    described = """
        items: 1
        local_size: [1]
        args:
          p: {fields: {a: {type: char, value: 2}, b: {type: long, value: 0}}}
          v: {type: int2, value: 0}
          row: {kind: local, type: int}
          sum: {type: long, expect: sum + p.a * p.b + v.x * v.y}
        """
    steps = """
        steps:
          - repeat: 3
            index: t
            steps:
              - repeat: t
                index: u
                steps: [{launch: k, args: {p: {b: t}, v: [u, 10], row: 1 + t}}]
          - finish
        expect: {sum: 20}
        """
    words = *own_kernel(tmp_path, source, described, s=steps), BOTH
    assert assert_verified(measure(tmp_path, *driver, *words)).launches_per_wait.tolist() == [3, 3]


def test_a_barrier_orders_an_out_of_order_queue(tmp_path, driver):
    steps = "steps: [{{fill: x, value: 5}}, {} launch, finish]"
    words = own_kernel(tmp_path, ADD, ARGS, s=steps.format("barrier,"))
    assert_verified(measure(tmp_path, *driver, *words, "queue=glob(*)", BOTH), NOT_IN_CUDA)
    words = own_kernel(tmp_path, ADD, ARGS, s=steps.format(""))
    assert "step 2: races with step 1 on buffer x" in refusal(*words, "queue=out_of_order")


WINDOWS = """
    buffers: {{arena: {{type: uchar, length: 1024, init: 1}}}}
    steps:
      - {{launch: k, bind: {{x: {{buffer: arena}}, y: {{buffer: arena, offset: 128}}}}}}
      - {{launch: k, queue: side, bind: {{x: {{buffer: arena}}, y: {{buffer: arena, offset: {}}}}}}}
      - finish
    """


def test_a_window_starts_only_where_the_device_allows(tmp_path, intel):
    words = own_kernel(tmp_path, ADD, ARGS, near=WINDOWS.format(160), far=WINDOWS.format(256))
    summary = measure(tmp_path, *intel, *words, "memory=device,shared")
    assert_verified(summary, "sequence == 'near' and memory == 'device'")
    assert "multiples of 128" in summary.reason[0]
