"""One process of a fleet: `worker.py PLUGIN_DIR SESSION once|drain`. It prints each issue that it is told it holds."""

import sys
import time
from typing import Any

plugin_dir, session, mode = sys.argv[1:]
sys.path[0] = plugin_dir

from hermes_issues import hermes, library


def tool(name: str, **args: Any) -> dict[str, Any]:
    return library.call({"call": "tool", "name": name, "args": args, "session_id": session})


hermes.load_profile()
library.call({"call": "slash", "text": "claimed"})
print("ready", flush=True)
sys.stdin.readline()
while (claimed := tool("issue_claim")).get("code") != "queue_empty":
    assert claimed["ok"], claimed
    print(claimed["issue_number"], flush=True)
    if mode == "once":
        break
    time.sleep(0.03)  # The work, so that a kill can fall into it.
    assert tool("issue_comment_progress", note="working")["ok"]
    assert tool("issue_handoff", action="close", summary=session)["ok"]
