"""Rewrites a loop as the keys `access`, `dispatch` and `sync` ask.

A rewrite keeps the order of the commands and the host's part. Where it cannot, it raises
Unsupported, and names the step in the way.
"""

import contextlib
from dataclasses import replace

from runner.config.schema import ACCESSOR, Config
from runner.errors import Unsupported
from runner.keys import trees
from runner.keys.trees import Tree
from runner.script import requests
from runner.script.requests import MOST_REQUEST_BYTES
from runner.script.script import Lane, Script
from runner.script.steps import CheckReply, NextRequest, Produce, Step
from runner.strategies import access, gating, runs, serving, waits
from runner.strategies.foreknowledge import foreknowledge

KEYS = ("access", "dispatch", "sync")


def works_in_place(sync: str | None, dispatch: str | None) -> bool:
    return sync == "spin" or dispatch in ("gated", "resident")


def with_direct_default(tree: Tree) -> Tree:
    if works_in_place(trees.get(tree, "sync.name"), tree.get("dispatch")):
        return tree | {"access": tree.get("access") or "direct"}
    return tree


def keys_without_effect(config: Config) -> list[str]:
    """Of those that say how a loop is rewritten."""
    if config.dispatch == "resident":
        return ["sync.name", "sync.window", "sync.wait"]
    return ["sync.window"]


def is_asked_for(config: Config) -> bool:
    chosen = config.access, config.dispatch, config.sync.name, config.sync.sleep_us
    return chosen != ("copy", "enqueue", "finish", 0)


def rewrite(
    loop: Script, config: Config, is_gpu: bool, may_change_integers: bool = False
) -> Script:
    """`loop` has one lane, with only timed steps. The last argument is that of the requests."""
    varying = requests.with_varied_inputs(loop, may_change_integers)
    varied = [name for name, buffer in varying.buffers.items() if buffer.variation]
    replies = requests.replies_of(loop)
    if sum(loop.buffers[name].nbytes for name in {*varied, *replies}) > MOST_REQUEST_BYTES:
        varied, replies = [], []  # its results are still checked, after the samples
    else:
        loop = varying
    script = _rewritten(access.with_inner_buffers_on_device(loop, config), config, is_gpu)
    (lane,) = script.lanes
    fresh: list[Step] = [NextRequest(), *map(Produce, varied)]
    lane = Lane(lane.timed, [*fresh, *lane.before], [*map(CheckReply, replies), *lane.after])
    known = foreknowledge(loop, script, config)
    return replace(
        script, lanes=[lane], as_written=on_the_device(loop), once=None, foreknowledge=known
    )


def _rewritten(script: Script, config: Config, is_gpu: bool) -> Script:
    if config.dispatch == "resident":
        return serving.resident(script, config, is_gpu)
    if config.dispatch == "fused" and config.sync.name == "spin":
        with contextlib.suppress(Unsupported):  # then a further kernel signals, as for any launch
            return serving.one_request(script, config)
    if config.dispatch == "gated":
        gating.check(script, config)
    script = access.rewrite(script, config)
    if config.dispatch in ("recorded", "fused"):
        script = runs.rewrite(script, config)
    script = waits.rewrite(script, config)
    return gating.rewrite(script, config) if config.dispatch == "gated" else script


def on_the_device(loop: Script) -> Script:
    """So that it shares no fault of the memory under test. But a kernel may need accessors."""
    buffers = {
        name: buffer
        if buffer.memory == ACCESSOR
        else replace(buffer, memory="device", direct=False)
        for name, buffer in loop.buffers.items()
    }
    return replace(loop, buffers=buffers)
