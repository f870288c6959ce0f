import pytest
from devtools.hermes import Hermes, publish
from devtools.sandbox import Sandbox


@pytest.fixture(scope="session")
def origin(tmp_path_factory):
    return publish(tmp_path_factory.mktemp("git") / "plugin")


@pytest.fixture(scope="session")
def built(origin, tmp_path_factory):
    """Installed from git, and built by `setup`, once for all tests."""
    with Sandbox() as sandbox:
        hermes = Hermes(tmp_path_factory.mktemp("built") / "home", sandbox)
        hermes.install(origin)
        hermes.build("--build-only")
        return hermes


@pytest.fixture
def library(built):
    (file,) = (built.data_dir / "lib").iterdir()
    return file


@pytest.fixture
def github():
    with Sandbox() as sandbox:
        yield sandbox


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
