"""Nearly equal sizes that take very different times."""

import pytest

from runner.analysis.cliffs import cliffs
from runner.analysis.finding import Tag
from runner.analysis.findings import answer_and_further
from runner.analysis.wording import Narrator
from tests.support import ROOT, write
from tests.synthetic import made_up

SIZED = "defaults: [{override /kernel: vector_add}]\nkernel: {items: '${n}'}\nn: 64"


def cliffs_in(words, sample_us, **options):
    return list(cliffs(Narrator(made_up([*words, "rounds=6"], sample_us, **options))))


def test_a_cliff_leads_the_answer_and_names_its_suspect():
    words = ["kernel.items=1024,65521,65536,65537", "sync=finish,poll", "rounds=6"]
    costs = {1024: 1, 65521: 100, 65536: 10, 65537: 500}
    steep, lesser, *rest = answer_and_further(
        made_up(words, lambda c: costs[c.kernel.items])
    ).answer
    assert (steep.tag, lesser.tag) == (Tag.CLIFF, Tag.CLIFF)
    assert Tag.CLIFF not in [finding.tag for finding in rest]
    assert [row.kernel_items for row in (*steep.cells, *lesser.cells)] == [
        65537,
        65536,
        65521,
        65536,
    ]
    assert steep.figures["ratio"].value == pytest.approx(50, rel=0.05)
    assert "65,537 allows at most 1, and 65,536 allows 1,024" in steep.text


@pytest.mark.parametrize(
    ("words", "slow", "has_suspect"),
    [
        (["protocol=transfer", "transfer.bytes=65536,65540"], "transfer.bytes=65540", False),
        (["kernel.items=4096,4160", "kernel.local_size=64"], "kernel.items=4160", False),
        (["kernel=empty", "kernel.global_size=[64,64],[67,64]"], "global_size='[67,64]'", True),
        (["protocol=sequence", "kernel.items=4096,4099"], "kernel.items=4099", True),
        (["experiment=sized", "n=4096,4099"], "=4099", True),
    ],
)
def test_any_size_can_have_one(tmp_path, words, slow, has_suspect):
    costs = iter([10, 40])
    configs = write(tmp_path, {"experiment/sized.yaml": f"# @package _global_\n{SIZED}"})
    (cliff,) = cliffs_in(words, lambda _: next(costs), configs=configs)
    assert f"{slow} takes " in cliff.text
    assert ("work-group size" in cliff.text) == has_suspect


def test_the_cure_for_a_cliff_is_named_by_its_local_size():
    def cost(config):
        return 500 if config.kernel.global_size == (65537,) else 10

    words = ["kernel=guarded", "kernel.items=65536,65537", "kernel.local_size=null,256", "rounds=6"]
    cliff, _, cure = answer_and_further(made_up(words, cost, configs=ROOT / "examples")).answer
    assert cliff.text.startswith("There is a cliff (kernel.local_size=null): kernel.items=65537")
    assert cure.text.startswith("Fastest at kernel.items=65537: kernel.local_size='[256]',")


@pytest.mark.parametrize("words", ["kernel.items=1024,2048", "idle_us=100,101", "+env.MODE=20,21"])
def test_other_differences_are_no_cliffs(words):
    costs = iter([10, 400])
    assert not cliffs_in([words], lambda _: next(costs))


def test_an_exponent_is_no_size(tmp_path):
    costs = iter([10, 40])
    steps = "buffers: {x: {type: int, length: '2 ** ${n}'}}\nsteps: [write: x, finish]"
    configs = write(tmp_path, {"sequence/sent.yaml": steps})
    words = ["protocol=sequence", "sequence=sent", "+n=16,18"]
    assert not cliffs_in(words, lambda _: next(costs), configs=configs)


@pytest.mark.parametrize("noise", [0.05, 0.5, 2])
def test_noise_is_no_cliff(noise):
    assert not cliffs_in(["kernel.items=range(1000,1016)"], lambda _: 10, noise=noise, seed=1)
