"""What a message advises must work, so these tests do as it says."""

import itertools
import re
import shlex

import pytest

from runner.errors import Unsupported, UsageError
from runner.planning.plan import make_plan
from tests.planning.caching import with_folders_read_once
from tests.strategies.test_rewrites import ADD, ADD_ARGS
from tests.support import own_kernel, plan, refusal, script, write


def problem_with(*words, multirun=True):
    with pytest.raises(UsageError) as raised:
        make_plan(words, None, multirun)
    return str(raised.value)


@pytest.mark.parametrize("words", [("batch=1", "batch=2"), ("+env.A=a b", "+env.A=c")])
def test_a_key_that_is_given_twice_can_be_swept(words):
    assert len(plan(*shlex.split(problem_with(*words).partition(" -m ")[2])).tasks) == 2


@pytest.mark.parametrize("key", ["rounds", "output", "precision", "launcher.jobs"])
def test_what_cannot_be_swept_is_not_told_to_be(key):
    assert problem_with(f"{key}=3", f"{key}=6").endswith("Keep one.")
    assert "cannot be swept" in problem_with(f"{key}=3,6", multirun=False)


@pytest.mark.parametrize("typed", ["mine.yaml", "./mine", "./mine.cl", "busy.yml", "./mine.yml"])
def test_a_misnamed_file_is_named_rightly(tmp_path, monkeypatch, typed):
    monkeypatch.chdir(write(tmp_path, {"mine.cl": "", "mine.yaml": "file: mine.cl\nitems: 1"}))
    (word,) = re.findall(r"rite (kernel=\S+)\.$", problem_with(f"kernel={typed}"))
    assert plan(word).tasks[0].config.kernel.name in ("mine", "busy")


@pytest.mark.parametrize("key", ["kernel", "experiment", "sequence"])
def test_a_file_that_is_gone_is_said_to_be(key):
    assert problem_with(f"{key}=./gone.yaml").endswith(
        "there is no file ./gone.yaml. Give its path from the working folder."
    )


def test_resizing_one_kernel_of_a_loop_names_the_key_for_all(tmp_path):
    own = own_kernel(tmp_path, ADD, ADD_ARGS, s="steps: [launch, launch: b, launch: c, finish]")
    write(own[1], {f"kernel/{n}.yaml": (own[1] / "kernel/k.yaml").read_text() for n in "bc"})
    words = re.findall(r"sequence\.items=\d+", refusal(*own, "kernel.items=128"))
    config = plan(*own[2:], "kernel.items=128", *words, folder=own[1]).tasks[0].config
    assert [kernel.items for kernel in config.kernels] == [128, 128]


LOOPS = {
    "plain": "{write: x}, launch, {read: y}",
    "two_queues": "launch, {launch: k, queue: b, bind: {y: z}}, finish",
    "late_write": "launch, {write: x}, finish",
    "mapping": "launch, {map: y}, {unmap: y}, finish",
}
SETTINGS = {
    "dispatch": ("enqueue", "gated", "recorded", "fused", "resident"),
    "access": ("copy", "map", "direct"),
    "sync": ("finish", "spin"),
    "queue": ("in_order", "out_of_order"),
}


@pytest.mark.parametrize(
    "work",
    [
        *(f"protocol={name} kernel=k" for name in ("launch", "pingpong", "transfer")),
        "protocol=graph queue.count=2 graph.iterations=1",
        *(f"protocol=sequence kernel=k sequence={name}" for name in LOOPS),
    ],
)
@with_folders_read_once
def test_the_settings_that_a_refusal_advises_lead_somewhere(tmp_path, work):
    loops = {name: f"steps: [{steps}]" for name, steps in LOOPS.items()}
    folder = own_kernel(tmp_path, ADD, ADD_ARGS, **loops)[1]

    def reason_for(settings):
        words = (f"{key}={value}" for key, value in settings.items())
        try:
            script("--config-dir", folder, *words)
        except Unsupported as reason:
            return str(reason)
        except UsageError as error:  # on an out-of-order queue
            assert "races" in str(error)
        return ""

    for values in itertools.product(*SETTINGS.values()):
        settings = dict(word.split("=") for word in work.split()) | dict(
            zip(SETTINGS, values, strict=True)
        )
        reasons = []
        while advice := re.search(r": (?:use|set) ([\w.]+=\w+.*)", reason := reason_for(settings)):
            assert reason not in reasons, reasons
            reasons.append(reason)
            settings |= dict(re.findall(r"([\w.]+)=(\w+)", advice[1]))
