import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import rattler

from fmuloop._support.errors import RunError
from fmuloop._support.files import MODELICA_LIBRARY, PACKAGE
from fmuloop.toolchain.openmodelica import find_omc, own_prefix, require_omc

NOBODY = 65534
# Everything is imported first: the interpreter's own files may be closed to the ordinary user.
SESSION_BUILD = f"""
import lxml.etree, xml.sax.saxutils
import concurrent.futures.thread, encodings.cp437, encodings.unicode_escape, os, sys
from pathlib import Path
import filelock, OMPython, OMPython.OMTypedParser
from fmuloop._support.errors import InputError
from fmuloop.toolchain import archive, build

if os.geteuid() == 0:
    os.setgroups([])
    os.setgid({NOBODY})
    os.setuid({NOBODY})
session = OMPython.OMCSessionLocal()
before = session.sendExpression("cd()")
print(build.build_fmu(Path("Spin.mo"), "Spin", session=session))
assert session.sendExpression("isModel(Spin)") and session.sendExpression("cd()") == before
try:
    build.build_fmu(Path("Bad.mo"), "Bad", session=session)
except InputError as error:
    print(error)
print(build.build_fmu(Path("Spin.mo"), "Spin"))
"""
SPIN = """model Spin "转子"
  FmuLoop.Mechanics.Shaft shaft(J=2, B=0, load_torque=-6);
  output Real speed = shaft.speed;
end Spin;"""


@pytest.fixture
def without_omc(tmp_path, monkeypatch):
    monkeypatch.setenv("FMULOOP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("OPENMODELICAHOME", raising=False)
    monkeypatch.delenv("FMULOOP_NO_INSTALL", raising=False)


@pytest.mark.parametrize("command", ["build", "doctor"])
def test_forbidden_installation_says_what_to_do(without_omc, monkeypatch, cli, command):
    monkeypatch.setenv("FMULOOP_NO_INSTALL", "1")
    run = cli(command)
    assert run.returncode == 1
    assert "FMULOOP_NO_INSTALL forbids" in run.stderr and "put omc on the PATH" in run.stderr
    assert not own_prefix().exists()


def test_other_platforms_are_told_how_to_install(without_omc, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    with pytest.raises(RunError, match=r"only on Linux x86-64.*openmodelica\.org"):
        require_omc()


def test_half_an_installation_is_never_used(without_omc, monkeypatch, caplog):
    async def solve(*arguments, **options):
        return []

    async def lose_the_network(records, prefix, **options):
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin" / "omc").touch(0o755)
        raise OSError("no route to host")

    monkeypatch.setattr(rattler, "solve", solve)
    monkeypatch.setattr(rattler, "install", lose_the_network)
    for _ in range(2):
        with pytest.raises(RunError, match=r"(?s)no route to host.*Check the network.*Ready-made FMUs"):
            require_omc()
    assert find_omc() is None
    assert "390 MB" in caplog.text


def test_the_users_own_omc_comes_first(tmp_path, monkeypatch):
    (tmp_path / "omc").touch(0o755)
    monkeypatch.delenv("OPENMODELICAHOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert require_omc() == tmp_path / "omc"


def test_doctor_builds_a_model(cli):
    run = cli("doctor")
    assert run.returncode == 0
    assert str(find_omc()) in run.stdout and "test build  fine" in run.stdout


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def test_ordinary_user_builds_by_session_and_batch_in_odd_folders_from_a_read_only_package(home, final):
    with tempfile.TemporaryDirectory(prefix="我的 文件 ") as name:
        root, omc_home = Path(name), require_omc().parent.parent
        root.chmod(0o755)
        shutil.copytree(PACKAGE, root / "fmuloop", ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copytree(MODELICA_LIBRARY, root / "fmuloop/data/modelica/FmuLoop", dirs_exist_ok=True)
        for path in [root / "fmuloop", *(root / "fmuloop").rglob("*")]:
            path.chmod(0o555)
        if omc_home != Path("/usr"):
            omc_home = shutil.copytree(omc_home, root / "omc", symlinks=True, copy_function=link_or_copy)
        user = shutil.copytree(home, root / "用户 目录")
        (user / "Spin.mo").write_text(SPIN, encoding="utf-8-sig", newline="\r\n")
        (user / "Bad.mo").write_text("model Bad\n  Real x, y = 1;\nend Bad;")
        for path in [user, *user.rglob("*")]:
            path.chmod(0o777)
        run = subprocess.run(
            [sys.executable, "-c", SESSION_BUILD],
            cwd=user,
            env={
                "PATH": f"{omc_home / 'bin'}:{os.defpath}",
                **dict.fromkeys(["HOME", "TMPDIR"], str(user)),
                "PYTHONPATH": str(root),
                "USER": "nobody",
            },
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )
        assert run.returncode == 0, run.stderr
        by_session, *_, by_batch = run.stdout.splitlines()
        assert "Error: Too few equations" in run.stdout and "Bad.mo:2:3: " in run.stdout
        for fmu in (by_session, by_batch):
            assert Path(fmu).is_relative_to(user)
            assert final(fmu)["speed"] == pytest.approx(3)
