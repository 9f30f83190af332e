import contextlib
import importlib.util
import os
import shutil
import signal
import sys

import pytest
from hypothesis import settings

from runner.errors import Unsupported
from runner.importing import lasting_imports
from runner.measuring.host import devices, process
from runner.measuring.host.devices import list_devices
from runner.programs import spirv
from tests import lab
from tests.forking import ForkServer, split_patch, without_test_name
from tests.planning.caching import with_built_in_lists_made_once

# `make test &` and nohup ignore these, which the commands that tests start and stop would inherit.
for number in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)  # unlike SIG_IGN, a handler ends at exec

# Without cached bytecode, each of a thousand workers would compile the package again,
# and each run of pytest would rewrite every test's assertions.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


# What a test takes if it needs a driver, a worker, a server or a browser.
OUTSIDE_HELP = {"intel", "pocl", "sycl", "cuda", "driver", "device", "nvrtc", "compiler"}
OUTSIDE_HELP |= {"ssh", "slurm", "chromium", "extended", "worker", "capture", "opencl"}
BINDINGS = {"pyopencl", "dpctl", "cuda.bindings"}
# As sitecustomize.py, it reaches the commands that a test runs, and their workers.
TELLTALE = """
import atexit, sys

@atexit.register
def tell():
    if loaded := set(filter(sys.modules.get, {bindings!r})):
        open({log!r}, "a").write(f"loads {{loaded}}\\n")

if "runner.measuring.worker" in sys.orig_argv:
    open({log!r}, "a").write("starts a worker\\n")
"""


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with lasting_imports():
        return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        is_marked = item.get_closest_marker("slow") or item.get_closest_marker("gpu")
        if OUTSIDE_HELP.isdisjoint(item.fixturenames) and not is_marked:
            item.add_marker("fast")


@pytest.fixture(scope="session")
def telltale(tmp_path_factory):
    log = tmp_path_factory.mktemp("telltale") / "log"
    log.with_name("sitecustomize.py").write_text(TELLTALE.format(bindings=BINDINGS, log=str(log)))
    return log


@pytest.fixture(autouse=True)
def fast_means_no_driver(request, telltale):
    if not request.node.get_closest_marker("fast"):
        yield
        return

    def refuse(deed):
        pytest.fail(f"A fast test {deed}. Have it take a driver's fixture, or `worker`.")

    absent = BINDINGS - sys.modules.keys()
    telltale.write_text("")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(process, "start_worker", lambda *_: refuse("starts a worker"))
        patch.setattr(devices, "list_devices", lambda *_: refuse("lists the devices"))
        patch.setenv("PYTHONPATH", str(telltale.parent), prepend=os.pathsep)
        yield
    if loaded := absent & sys.modules.keys():
        refuse(f"loads {loaded}")
    if deeds := telltale.read_text().splitlines():
        refuse(f"runs a command that {deeds[0]}")


@pytest.fixture
def worker():
    """For a test that starts workers and names no driver's fixture, as with backend=numpy."""


def require(reason):
    """In CI nothing may be absent. Elsewhere the test is skipped, and says why."""
    if reason and os.environ.get("LAUNCHLAB_REQUIRE_ALL"):
        pytest.fail(reason)
    if reason:
        pytest.skip(reason)


@pytest.fixture(scope="session", autouse=True)
def own_timing_lock(tmp_path_factory):
    """No test depends on speed, so tests need not queue behind each other or a real run."""
    os.environ["LAUNCHLAB_LOCK"] = str(tmp_path_factory.mktemp("lock") / "lock")


@pytest.fixture(scope="session", autouse=True)
def forked_workers(request, own_timing_lock, tmp_path_factory):
    if all(item.get_closest_marker("fast") for item in request.session.items):
        yield
        return
    server = ForkServer(tmp_path_factory.mktemp("parameters"))
    with contextlib.closing(server), pytest.MonkeyPatch.context() as patch:
        patch.setattr(process, "start_worker", server.start)
        yield


@pytest.fixture(scope="session", autouse=True)
def devices_listed_once():
    """A listing takes a worker of its own, which is half the time of a small sweep."""
    listings = {}

    def remembered(backend, env):
        key = backend, frozenset(without_test_name(os.environ).items())
        if set(env) == {"PYTHONPATH"} and split_patch(env)[0]:
            env = {}
        if env:  # as for a planted fault
            return list_devices(backend, env)
        if key not in listings:
            listings[key] = list_devices(backend, env)
        return listings[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices, "list_devices", remembered)
        yield


@pytest.fixture(scope="session", autouse=True)
def built_in_lists_made_once():
    with with_built_in_lists_made_once():
        yield


def _device(backend, platform):
    found = devices.list_devices(backend, {}).devices
    is_there = any(platform in d.platform_name and d.device_type == "cpu" for d in found)
    require(None if is_there else f"no {platform} device for {backend}")
    return [f"backend={backend}", "device=cpu", f"device.match={platform}"]


@pytest.fixture(scope="session")
def intel():
    return _device("opencl", "Intel")


@pytest.fixture(scope="session")
def pocl():
    return _device("opencl", "Portable")


@pytest.fixture(scope="session")
def sycl():
    return _device("sycl", "Intel")


@pytest.fixture(scope="session")
def nvrtc():
    require(None if importlib.util.find_spec("cuda") else "the cuda extra is not installed")


@pytest.fixture(scope="session")
def cuda():
    found = list_devices("cuda", {})
    assert found.devices, found.reason
    return ["backend=cuda", "device=gpu"]


ON_THE_CARD = pytest.param("cuda", marks=pytest.mark.gpu)
REPEATS = [pytest.param(name, marks=pytest.mark.slow) for name in ("pocl", "sycl")]


@pytest.fixture(params=["intel", *REPEATS, ON_THE_CARD])
def driver(request):
    """Every driver in turn. `make test` takes the first, and `make test-slow` the repeats."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def cards_opencl(cuda):
    return ["backend=opencl", "device=gpu", "device.match=NVIDIA"]


@pytest.fixture(params=["intel", pytest.param("cards_opencl", marks=pytest.mark.gpu)])
def opencl(request):
    """For what only an OpenCL compiler can tell. The card's is stricter than the CPUs'."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["intel", ON_THE_CARD])
def device(request):
    """A CPU and a GPU, for tests that are too slow for every driver."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def chromium():
    require(None if shutil.which("chromium") else "chromium is not installed")


@pytest.fixture
def compiler():
    try:
        spirv.compile_source(b"kernel void k() {}", "", "k.cl")
    except Unsupported as error:
        require(str(error))


def _servers(kind):
    require(lab.lacks(*kind.NEEDS))
    servers = kind()
    yield servers
    servers.close()


@pytest.fixture(scope="module")
def ssh():
    yield from _servers(lab.Ssh)


@pytest.fixture(scope="module")
def slurm():
    yield from _servers(lab.Slurm)
