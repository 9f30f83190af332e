import functools
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from runner.__main__ import main
from runner.capture import describing
from tests.conftest import require
from tests.support import ROOT

PROGRAMS, EXAMPLES = Path(__file__).parent / "programs", ROOT / "examples" / "programs"
INTELS_RUNTIME = Path(sys.prefix, "lib", "libintelocl.so")
VERIFIED = "It is verified against the program's own results."


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    @functools.cache
    def build(source, *libraries):
        program = tmp_path_factory.mktemp("built") / source.stem
        folders = f"-I{EXAMPLES}", f"-I{sys.prefix}/include"
        command = "cc", "-O1", "-pthread", *folders, source, "-o", program, *libraries
        done = subprocess.run([*command, "-l:libOpenCL.so.1"], capture_output=True, text=True)
        require(done.returncode and done.stderr)
        return str(program)

    return build


@pytest.fixture(scope="session")
def loops(built):
    return built(PROGRAMS / "loops.c")


@pytest.fixture(scope="session")
def on_intel(intel, tmp_path_factory):
    """The words before a program that leave it only that driver."""
    (vendors := tmp_path_factory.mktemp("vendors")).joinpath("intel.icd").write_text(
        f"{INTELS_RUNTIME}\n"
    )
    return ["env", f"OCL_ICD_VENDORS={vendors}"]


@pytest.fixture(scope="session")
def on_pocl(pocl, tmp_path_factory):
    shutil.copy("/etc/OpenCL/vendors/pocl.icd", vendors := tmp_path_factory.mktemp("vendors"))
    return ["env", f"OCL_ICD_VENDORS={vendors}"]


@pytest.fixture(params=["on_intel", pytest.param("on_pocl", marks=pytest.mark.slow)])
def on_each(request):
    return request.getfixturevalue(request.param)


@dataclass
class Captured:
    folder: Path
    status: int
    printed: str  # by the program
    told: str

    @property
    def words(self):
        return ["--config-dir", self.folder, "experiment=captured"]

    def file(self, name):
        return yaml.safe_load((self.folder / f"{name}.yaml").read_text())

    @property
    def steps(self):
        """Without the host's own time, which differs from run to run."""

        def kept(steps):
            steps = [step for step in steps if "busy" not in step]
            return [s | {"steps": kept(s["steps"])} if "repeat" in s else s for s in steps]

        return kept(self.file("sequence/captured")["steps"])


@pytest.fixture
def capture(tmp_path, capfd, monkeypatch):
    monkeypatch.setattr(describing, "ROUNDS", 1)
    monkeypatch.setattr(describing, "FEW_ROUNDS", 1)
    monkeypatch.chdir(tmp_path)

    def run(*command, flags=(), folder="mine"):
        capfd.readouterr()
        status = main(["capture", "-o", folder, *flags, "--", *map(str, command)])
        return Captured(tmp_path / folder, status, *capfd.readouterr())

    return run
