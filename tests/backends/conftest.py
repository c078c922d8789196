import os

import pytest
import stand_in_cann

from tilelang_ascend.device import acl


@pytest.fixture
def no_cann(monkeypatch):
    monkeypatch.delenv("ASCEND_HOME_PATH", raising=False)
    monkeypatch.setenv("PATH", os.defpath)
    acl.runtime.cache_clear()


@pytest.fixture(scope="session")
def cann_home(tmp_path_factory):
    stand_in_cann.install(home := tmp_path_factory.mktemp("cann"))
    return home


@pytest.fixture
def cann(cann_home, tmp_path, monkeypatch):
    """Puts the stand-in in CANN's place. Gives a function that takes the calls logged so far."""
    log = tmp_path / "calls.log"
    settings = {"LOG": str(log), "FACTOR": "2", "CHIP": "Ascend910B1"}
    for name, value in settings.items():
        monkeypatch.setenv(f"STAND_IN_{name}", value)
    monkeypatch.setenv("ASCEND_HOME_PATH", str(cann_home))
    monkeypatch.setenv("PATH", f"{cann_home / 'bin'}{os.pathsep}{os.environ['PATH']}")
    acl.runtime.cache_clear()

    def take():
        calls = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
        log.write_text("")
        return calls

    yield take
    acl.runtime.cache_clear()
