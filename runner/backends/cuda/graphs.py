"""Recordings, which are graphs that a stream captures. steps.c has the same two steps."""

import ctypes
import weakref
from typing import Any

from cuda.bindings import driver as cu

from runner.backends.cuda.calls import call, free_with
from runner.backends.objects import Handle
from runner.script.steps import Renewal

RELAXED = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED


class Graph(ctypes.Structure):
    """`struct graph` in steps.c. All but `runnable` are null, unless it repeats."""

    _fields_ = tuple(
        (name, ctypes.c_void_p) for name in ("runnable", "whole", "body", "go_on", "arguments")
    )


def new_graph() -> Handle:
    graph = Graph()
    made = Handle(graph, ctypes.addressof(graph))
    weakref.finalize(made, _destroy, graph).atexit = False
    return made


def _destroy(graph: Graph) -> None:
    if graph.runnable:
        cu.cuGraphExecDestroy(graph.runnable)


def make_repeating(graph: Graph, context: Any, go_on: Any, until: int, rounds: int) -> None:
    """Its commands will go into the body of a `while` node, and the kernel `go_on` after them."""
    whole = call(cu.cuGraphCreate, 0)
    free_with(graph, cu.cuGraphDestroy, whole)
    condition = call(
        cu.cuGraphConditionalHandleCreate, whole, context, 1, cu.CU_GRAPH_COND_ASSIGN_DEFAULT
    )
    node = cu.CUgraphNodeParams()
    node.type = cu.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
    loop = node.conditional
    loop.handle, loop.ctx, loop.size = condition, context, 1
    loop.type = cu.CUgraphConditionalNodeType.CU_GRAPH_COND_TYPE_WHILE
    call(cu.cuGraphAddNode, whole, None, None, 0, node)
    graph.values = ctypes.c_uint64(int(condition)), ctypes.c_void_p(until), ctypes.c_uint32(rounds)
    graph.table = (ctypes.c_void_p * len(graph.values))(*map(ctypes.addressof, graph.values))
    graph.whole, graph.body = int(whole), int(node.conditional.phGraph_out[0])
    graph.go_on, graph.arguments = int(go_on), ctypes.addressof(graph.table)


def begin(graph: Graph, stream: Any) -> None:
    if graph.body:
        call(cu.cuStreamBeginCaptureToGraph, stream, graph.body, None, None, 0, RELAXED)
    else:
        call(cu.cuStreamBeginCapture, stream, RELAXED)


def end(graph: Graph, stream: Any, renewal: Renewal) -> None:
    if graph.body:
        call(cu.cuLaunchKernel, graph.go_on, *[1] * 6, 0, stream, graph.arguments, 0)
    captured = call(cu.cuStreamEndCapture, stream)
    if renewal == Renewal.UPDATE and graph.runnable:
        call(cu.cuGraphExecUpdate, graph.runnable, captured)
    else:
        _destroy(graph)
        graph.runnable = None
        graph.runnable = int(call(cu.cuGraphInstantiate, graph.whole or captured, 0))
    if not graph.body:
        call(cu.cuGraphDestroy, captured)
    if renewal == Renewal.AHEAD:
        call(cu.cuGraphUpload, graph.runnable, stream)
        call(cu.cuStreamSynchronize, stream)
