import os

import pytest
from devtools.gitea import Gitea
from devtools.hermes import Hermes, publish
from devtools.proxy import Proxy
from devtools.sandbox import Sandbox
from filelock import FileLock


@pytest.fixture(scope="session")
def built(tmp_path_factory, worker_id):
    """Installed from git, and built by `setup`, once for all tests of all workers."""
    own = tmp_path_factory.getbasetemp()
    shared = own if worker_id == "master" else own.parent
    with FileLock(shared / "lock"), Sandbox() as sandbox:
        hermes = Hermes(shared / "built", sandbox)
        if not hermes.plugin_dir.exists():
            hermes.install(publish(shared / "origin"))
            hermes.build("--build-only")
        return hermes


@pytest.fixture
def origin(built):
    return built.home.with_name("origin")


@pytest.fixture(scope="session")
def library(built):
    (file,) = (built.data_dir / "lib").iterdir()
    return file


@pytest.fixture
def github():
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def gitea():
    if "GITEA_BIN" not in os.environ:
        pytest.skip("needs Gitea")
    with Gitea() as server:
        yield server


@pytest.fixture(scope="session")
def hasty_gitea_url(gitea):
    """Through it, a runner merges without the gate's minute."""
    return Proxy(gitea).url


@pytest.fixture
def new_hermes(built, github, tmp_path):
    def make(name, **settings):
        hermes = Hermes(tmp_path / name, github)
        hermes.copy_installation(built)
        hermes.set_up(**settings)
        return hermes

    return make


@pytest.fixture
def hermes(new_hermes):
    return new_hermes("a home with spaces")
