import pytest

from runner.__main__ import main
from runner.errors import UsageError
from tests.support import cli, plan, write


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["bacth=1"], "Did you mean batch?"),
        (["window=4"], "Did you mean sync.window?"),
        (["queue.cuont=2"], "Did you mean count?"),
        (["sync=flsh"], "Did you mean flush?"),
        (["engine=pyton"], "Did you mean python?"),
        (["experiment=pinpong"], "Did you mean pingpong?"),
        (["batch=0"], "Use 1 or more"),
        (["batch=1.5"], "not a whole number"),
        (["batch=1,000"], "A comma separates values"),
        (["queue.count=2", "queue={count:3}"], "queue.count (on the command line): is given twice"),
        (["batch=sort(range(1000000000))"], "limit of 100,000 cells"),
        (["batch=1,interval(1,4)"], "Use range()"),
        (["kernel.args.a.init=10**10**10"], "limit of 2**1024"),
        (["kernel.args.a.init=i+(1<<items**items)"], "limit of 2**1024"),
        (["kernel.args.a.init=reshape(i,(1,)*10**9)"], "Only a function takes a shape"),
        (["kernel.args.out.expect=maximum(a,b,a)"], "Write maximum(x, y)"),
        (["kernel.args.out.expect=sum(a,out=b)"], "unexpected keyword argument 'out'"),
        (["kernel.args.out.expect=a>b?a:b"], "Write where(condition, a, b)"),
        (["kernel.args.out.expect=sqrt"], "sqrt is a function"),
        (["kernel.args.a.init=data.xlsx"], "there is no file"),
        (["kernel.args.a.init=[1e39]", "kernel.items=1"], "which is no float32"),
        (["+kernel.args.n={type:float,value:1e39}"], "is no float"),
        (["kernel.file=absent.cl"], "from the working folder"),
        (["+" + ".".join("a" * 3000) + "=1"], "limit of 64 parts"),
        (["batch=true"], "not a number"),
        (["batch=[1,2]"], "takes one value"),
        (["batch=1,,2"], "cannot read"),
        (["batch=range(5,1)"], "holds no value"),
        (["batch=range(1,1000000000)"], "limit of 100,000 cells"),
        (["batch=range(1,9,0)"], "limit of 100,000 cells"),
        (["batch=range(1,1000)", "idle_us=range(1000)"], "999,000 cells"),
        (["batch=range(1,99999)"], "65,536 or less"),
        (["batch=60000", "sync=flush", "sync.window=99"], "launches a sample"),
        (["samples=1e9"], "2,000,000 or less"),
        (["transfer.bytes=1e12"], "past the limit"),
        (["kernel.items=4e9", "kernel.args.a.type=double"], "16 GiB"),
        (["kernel.global_size=[9**9**9]"], "kernel.global_size"),
        (["kernel.args.out.expect=a.__class__"], "cannot read"),
        (["kernel.args.out.expect=open(a)"], "open in"),
        (["kernel.args.otu.rtol=1"], "Did you mean out?"),
        (["kernel.local_size=[5]"], "does not divide"),
        (["kernel.file=absent.cl"], "there is no file"),
        (["kernel=busy", "kernel.args.steps.value=1.5"], "is no uint"),
        (["kernel.args.a.init=[1,2]"], "has 2 elements, but the length is 64"),
        (["kernels=3"], "kernels.NAME.items"),
        (["sweep.exclude=[{kernel:bussy}]"], "Did you mean busy?"),
        (["~sync"], "cannot be unset"),
        (["rounds=1,2"], "cannot be swept"),
        (["batch=1", "batch=2"], "given twice"),
        (["+unused=1"], "unknown key"),
        (["hydra.run.dri=x"], "Did you mean hydra.run.dir?"),
        (["batch=1,2", "idle_us=1,2,3", "sweep.zip=[batch,idle_us]"], "the same number"),
        (["sweep.exclude=[{bacth:1}]"], "is no key"),
        (["sweep.exclude=[{batch:1}]"], "no cell is left"),
        (["launcher=ssh"], "launcher.hosts"),
        (["launcher=ssh", "launcher.hosts=[-oFoo]"], "leading dash"),
        (["launcher.partition=gpu"], "no effect with launcher=local"),
    ],
)
def test_bad_overrides(words, message):
    with pytest.raises(UsageError) as refusal:
        plan(*words)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("batch: 0", "batch (in"),
        ("bacth: 1", "Did you mean batch?"),
        ("batch: [1\nsync: x", "broken YAML"),
        ("queue:\n\tcount: 2", "tabs"),
        ("batch: 1\nbatch: 2", "set twice"),
        ("queue.count: 2\nqueue: {count: 3}", "line 2: queue.count is set twice"),
        ("kernel: {args.a.init: 1, args: {a: {init: 2}}}", "args.a.init is set twice"),
        ("sync: poll\nsync.name: event", "sync is set twice"),
        ("defaults: [{override /sync: poll}]\nsync: event", "is set twice"),
        ("sweep: {cases: [{+env.A: 1, env: {A: 2}}]}", "env.A is set twice"),
        ("? " + ".".join("a" * 3000) + "\n: 1", "limit of 64 levels or parts"),
        ("env: {A: '${env.B}', B: '${env.A}'}", "refers to itself"),
        (
            "env:\n A0: x\n" + "".join(f" A{n + 1}: {f'${{.A{n}}}' * 8}\n" for n in range(20)),
            "limit of 65,536 characters",
        ),
        ("batch:8", "space after each colon"),
        ("label: caf\xe9".encode("latin-1"), "UTF-8"),
        ("batch: 8".encode("utf-16"), "UTF-8"),
        ("a: &a [*a]", "nested too deeply"),
        ("sync: [finish, flush]", "hydra.sweeper.params"),
        ("kernel: {defines: {FAST: }}", "has no value"),
        ("sync: flsh", "Did you mean flush?"),
        ("defaults: [{override /sync: flsh}]", "Did you mean flush?"),
        ("sweep: {case: []}", "Did you mean cases?"),
        ("sweep: {cases: [{batch: '0,1'}]}", "too small"),
        ("hydra: {launcher: {n_jobs: 2}}", "launcher=slurm"),
        ("batch: ${nothing}", "nothing"),
        ("kernel: {file: absent.cl}", "there is no file"),
        ("protocol: graph\ngraph: {nodes: [{name: a, after: [b]}]}", "not listed before"),
    ],
)
def test_bad_files_are_named(tmp_path, content, message):
    with pytest.raises(UsageError) as refusal:
        plan("experiment=e", folder=write(tmp_path, {"experiment/e.yaml": content}))
    assert message in str(refusal.value)
    assert str(tmp_path / "experiment" / "e.yaml") in str(refusal.value)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("[{unmap: a}]", "step 1: a is not mapped"),
        ("[wait]", "step 1: there is nothing to wait for"),
        ("[launch, {wait: done}]", "step 2: no earlier step"),
        ("[{map: a}, launch]", "step 2: a is mapped"),
        ("[{map: a}]", "step 1: a stays mapped"),
        ("[{write: a}, launch, flush]", "step 1: nothing waits"),
        ("[{launch: null, queue: other}, {read: a}]", "step 1: nothing waits"),
        ("[{launch: null, queue: other}, {read: out}, finish]", "step 2: races with step 1"),
        ("[launch, {read: otu}]", "step 2: unknown buffer 'otu'. Did you mean out?"),
        ("[finish, {repeat: 2, steps: [flush, {map: a}]}]", "step 2.2: a is mapped"),
        ("[{repeat: 2, steps: [{mark: m}]}]", "step 1.1: give each mark"),
        ("[lanch]", "step 1: unknown step 'lanch'. Did you mean launch?"),
        ("[{idle: soon}]", "step 1: cannot idle"),
        ("[{repeat: 1e9, steps: [{repeat: 1e9, steps: [finish]}]}]", "limit of 65,536 steps"),
    ],
)
def test_impossible_sequences(tmp_path, steps, message):
    with pytest.raises(UsageError) as refusal:
        plan(
            "protocol=sequence",
            "sequence=s",
            folder=write(tmp_path, {"sequence/s.yaml": f"steps: {steps}"}),
        )
    assert message in str(refusal.value)
    assert "s.yaml" in str(refusal.value)


def test_the_root_config_cannot_be_shadowed(tmp_path):
    with pytest.raises(UsageError, match=r"config\.yaml has the name of .*config\.yaml"):
        plan(folder=write(tmp_path, {"config.yaml": "batch: 2"}))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["batch=1,8"], "Add -m"),
        (["devcies"], "Did you mean devices?"),
        (["--multirn"], "Did you mean --multirun?"),
        (["resume", "absent"], "holds no run"),
        (["report", "absent"], "has no summary.parquet"),
        (["compare", "a", "b", "--threshold", "0.05"], "percentage"),
    ],
)
def test_a_refusal_exits_with_2_and_writes_nothing(tmp_path, monkeypatch, capfd, words, message):
    monkeypatch.chdir(tmp_path)
    assert main(words) == 2
    printed = capfd.readouterr()
    assert not printed.out
    assert message in printed.err
    assert not list(tmp_path.iterdir())


def test_a_refusal_is_the_exit_status_of_the_process(tmp_path):
    assert cli("batch=1,8", cwd=tmp_path).returncode == 2
