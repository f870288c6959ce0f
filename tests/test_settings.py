"""Settings as people write them into `config.yaml`, through Hermes's own reading of YAML."""

import pytest
from devtools.hermes import PLUGIN

CONFIG = """\
plugins:
  enabled: [{plugin}]
  entries:
    {plugin}:
      settings:
        repo: acme/widgets
        api_url: {url}
{more}
"""


@pytest.mark.parametrize(
    ("more", "named"),
    [
        ("        token_budget: 200.000", "thousands"),
        ("      verify_command: make test", "`verify_command` is outside"),
        ("      settings\u00a0:\n        verify_command: make test", "`settings` is outside"),
        ("  entries\u200b:\n    other: {}", "`entries` is outside"),
        ("\u00a0\u00a0verify_command: make test", "`verify_command` is outside"),
    ],
)
def test_doctor_fails_on_a_setting_that_would_not_mean_what_it_looks_like(hermes, github, more, named):
    (hermes.home / "config.yaml").write_text(CONFIG.format(plugin=PLUGIN, url=github.url, more=more), encoding="utf-8")
    done = hermes.issues("doctor", check=False)
    assert done.returncode == 1
    assert named in " ".join(done.stdout.split())
