"""`hermes issues …` for hosts that skip plugin commands: run this folder with Hermes's Python."""

import sys

from hermes_issues import cli, hermes

hermes.load_profile()
sys.exit(cli.run(sys.argv[1:]))
