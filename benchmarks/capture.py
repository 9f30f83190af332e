"""`capture`: its cells against the programs themselves, its cost for a call, and a long trace.

The programs pick their own device, which is a GPU if there is one. BENCH_PROGRAMS names some.
"""

import os
import re
import shutil
import statistics
import subprocess
import sys
import time

from benchmarks import common
from runner.capture import recording

PROGRAMS = common.HERE.parent / "examples" / "programs"
TURNS, WITHIN, MOST_NS = 6, 0.1, 1000
CLPEAKS_PASSES = 20_000
MILLION_IN_S, MILLION_IN_MB = 30, 1000
CALLS = "clSetKernelArg", "clEnqueueNDRangeKernel", "clFlush"


def compiled(source, *libraries):
    program = common.SCRATCH / source.stem
    built = subprocess.run(
        ["cc", "-O2", source, "-o", program, *libraries, "-l:libOpenCL.so.1"], capture_output=True
    )
    return str(program) if built.returncode == 0 else f"{source.stem}, which does not build"


def printed_us(command):
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    if found := re.search(r"wall time: (\S+) ms", text):
        return 1000 * float(found[1])
    return float(re.search(r"(\S+) us a pass", text)[1])


def clpeaks_us(command):
    """It prints the figure's name before its loop, and the figure after it."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as process:
        text, times = b"", {}
        while more := process.stdout.read(4096):
            text += more
            for word in (b"latency", b" us"):
                if word in text:
                    times.setdefault(word, time.perf_counter())
    return 1e6 * (times[b" us"] - times[b"latency"]) / CLPEAKS_PASSES


def programs(has_gpu):
    platform = subprocess.check_output([compiled(common.HERE / "platform.c")], text=True).strip()
    fft = "clFFT-client", "--platform", platform, "-x", "512", "-y", "512", "-o"
    fft += ("-g", "-p", "10000") if has_gpu else ("-c", "-p", "200")
    return {
        "heat": ([compiled(PROGRAMS / "heat.c")], printed_us),
        "CLBlast": ([compiled(PROGRAMS / "power.c", "-lclblast")], printed_us),
        "clFFT": (list(fft), printed_us),
        "clpeak": (["clpeak", "-p", platform, "-d", "0", "--kernel-latency"], clpeaks_us),
        "pyopencl": ([sys.executable, str(PROGRAMS / "arrays.py")], printed_us),
    }


def captured(name, command):
    """Its folder, and the passes of a sample if it has one."""
    folder, began = common.new_folder(), time.perf_counter()
    words = sys.executable, "-m", "runner", "capture", "-o", folder, "--", *command
    told = subprocess.run(words, capture_output=True, text=True).stderr
    common.title(f"{name}, captured in {time.perf_counter() - began:.0f} s")
    print(*re.findall(r"(?m)^(?:- (?!.*holds the program)|error|note).*", told), sep="\n")
    passes = re.search(r"A sample is ([\d,]+) pass", told)
    return folder, passes and int(passes[1].replace(",", ""))


def against_the_program(folder, passes, command, own_us):
    words, summaries = ("--config-dir", str(folder), "experiment=captured", "rounds=1"), []

    def cell_us():
        summaries.append(common.measure(*words))
        return summaries[-1].sample_median_us[0] / passes

    cells, owns = common.in_turn(TURNS, cell_us, lambda: own_us(command))
    ratios = common.ratios(cells, owns)
    met = common.verdict(abs(statistics.median(ratios) - 1) <= WITHIN, "within 10%")
    print(f"on {summaries[0].device_name[0]}: {common.spread(owns, 1)} µs a pass by itself")
    print(f"the cell, {common.spread(cells, 1)} µs, over that: {common.spread(ratios)} {met}")


def cost_of_a_call(program):
    common.title(f"ns that recording adds to a call, {TURNS} alternating pairs")
    limits = recording.Limits(after_s=0, for_s=None, most_bytes=10**9)

    def times_ns(is_recorded):
        file = common.new_folder() / "times"
        command = ["sh", "-c", '"$0" > "$1"', program, str(file)]
        if is_recorded:
            recording.record(command, file.parent, limits, lambda _: None)
        else:
            subprocess.run(command, check=True)
        return list(map(float, file.read_text().split()))

    recorded, alone = common.in_turn(TURNS, lambda: times_ns(True), lambda: times_ns(False))
    for place, call in enumerate(CALLS):
        added = [ours[place] - own[place] for ours, own in zip(recorded, alone, strict=True)]
        met = common.verdict(statistics.median(added) <= MOST_NS, "1 µs")
        own_ns = statistics.median(own[place] for own in alone)
        print(f"{call}: {common.spread(added, 0)}, to its own {own_ns:.0f} {met}", flush=True)


def long_trace(program):
    common.title("from a trace of a million commands, in 2.5 million calls, to its measured cell")
    trace = common.new_folder() / "trace"
    trace.mkdir()
    (trace / "program").write_text("calls")
    limits = recording.Limits(after_s=0, for_s=None, most_bytes=10**9)
    recording.record(["sh", "-c", '"$0" 500000 > /dev/null', program], trace, limits, print)
    seconds, parent_mb, worker_mb, _ = common.command_cost("capture", "-o", trace.parent)
    is_met = seconds <= MILLION_IN_S and parent_mb + worker_mb <= MILLION_IN_MB
    met = common.verdict(is_met, "30 s and 1 GB")
    print(f"{seconds:.0f} s, {parent_mb:.0f} MB and a worker of {worker_mb:.0f} MB {met}")


def main():
    known = programs(any(device.is_gpu for device in common.devices()))
    wanted = os.environ.get("BENCH_PROGRAMS", " ".join([*known, "calls", "trace"])).split()
    for name, (command, own_us) in known.items():
        if name in wanted and shutil.which(command[0]):
            folder, passes = captured(name, command)
            if passes:
                against_the_program(folder, passes, command, own_us)
        elif name in wanted:
            common.title(f"{name} is left out: there is no {command[0]}")
    program = compiled(common.HERE / "calls.c")
    if "calls" in wanted:
        cost_of_a_call(program)
    if "trace" in wanted:
        long_trace(program)
