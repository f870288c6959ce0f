"""One process of a fleet: `worker.py PLUGIN_DIR SESSION once|drain|obey`.

It prints each issue that it is told it holds. With `obey` it reads a call of the library from each line instead,
and prints the result.
"""

import json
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
if mode == "obey":
    for order in sys.stdin:
        print(json.dumps(library.call({**json.loads(order), "session_id": session})), flush=True)
    sys.exit()
sys.stdin.readline()
while (claimed := tool("issue_claim")).get("code") != "queue_empty":
    assert claimed["ok"], claimed
    print(claimed["issue_number"], flush=True)
    if mode == "once":
        break
    time.sleep(0.03)  # The work, so that a kill can fall into it.
    assert tool("issue_comment_progress", note="working")["ok"]
    assert tool("issue_handoff", action="close", summary=session)["ok"]
