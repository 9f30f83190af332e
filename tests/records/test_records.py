"""What crosses between processes arrives whole, and lands in a column."""

import dataclasses
import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.backends.spec import DeviceInfo
from runner.measuring import wire
from runner.measuring.records.jobs import Job, Note, Result, read_entry
from runner.measuring.records.measurements import Checks, Costs, DeviceState
from runner.measuring.records.requests import Measure, Request, Start
from runner.runs.store import columns
from tests.support import plan

DEVICE = DeviceInfo("platform", "device", "1", "gpu", "p:0", "id")


def sent(record):
    return json.loads(wire.to_line(record))


@pytest.fixture(scope="module")
def task():
    return plan().tasks[0]


@given(st.binary(), st.dictionaries(st.integers(0, 9), st.lists(st.integers(0, 9))), st.text())
def test_a_job_survives_the_way(task, content, work, text):
    job = Job("1", "run", None, 0, {3: task}, {text: content}, work, {("cell", text, 1)})
    assert wire.decode(Job, sent(job)) == job
    for request in (Start(), Measure(task, text, job.inputs, True)):
        assert wire.decode_as(Request, sent(request)) == request
    assert read_entry(sent(Note(text, host="a"))) == Note(text, host="a")


@given(st.lists(st.integers(-(2**63), 2**63 - 1)))
def test_arrays_are_packed_exactly(values):
    assert wire.unpack(wire.pack(np.array(values, np.int64))).tolist() == values


def test_a_value_of_the_wrong_type_or_a_missing_one_is_refused():
    line = sent(Result(0, 0, DEVICE, 0))
    with pytest.raises(TypeError):
        read_entry(line | {"round": "first"})
    with pytest.raises(KeyError, match="device"):
        read_entry({name: value for name, value in line.items() if name != "device"})
    assert read_entry(line | {"later": 1}) == read_entry(line)


def test_a_result_in_the_flat_form_of_earlier_journals():
    flat = {"kind": "result", "host": "a", "task": 1, "round": 2, "finished": 3.0, "status": "ok"}
    flat |= {"device": sent(DEVICE), "launches": 4, "warmup": 0, "samples": {"total_ns": "x"}}
    flat |= {"cpu_ns": 5000, "verified": True, "clock_mhz": 6, "concurrency": 1.5}
    flat |= {"events": {"problem": "y"}, "commands": [["launch", "k", 0, None]]}
    measured = read_entry(flat).measurement
    assert (measured.costs.cpu_us, measured.checks.verified) == (5, True)
    assert (measured.device_state.clock_mhz, measured.profile.concurrency) == (6, 1.5)
    assert measured.profile.commands[0].name == "k"


def test_each_field_has_its_column():
    names = [f.name for kind in (Costs, Checks, DeviceState) for f in dataclasses.fields(kind)]
    assert set(names) - {"gaps"} <= {field.name for field in columns.ROUNDS}


def test_a_misspelt_column_is_not_written():
    with pytest.raises(LookupError, match="medain_us"):
        columns.table_of([{"medain_us": 1.0}], pa.schema(columns.SUMMARY))
