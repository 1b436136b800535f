"""An MCP server on stdio that passes each message on to qarig's own, whose URL is its argument."""

import json
import sys
import threading
import urllib.error
import urllib.request

_LONGEST_CALL = 3600
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_PRINTING = threading.Lock()


def _relay(url: str, line: bytes) -> None:
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    try:
        request = urllib.request.Request(url, line, headers)
        with _OPENER.open(request, timeout=_LONGEST_CALL) as response:
            answer = response.read()
    except urllib.error.HTTPError as error:
        answer = error.read()
    if answer and "id" in (asked := json.loads(line)):
        with _PRINTING:
            print(json.dumps(json.loads(answer) | {"id": asked["id"]}), flush=True)


if __name__ == "__main__":
    for message in filter(bytes.strip, sys.stdin.buffer):
        threading.Thread(target=_relay, args=(sys.argv[1], message), daemon=True).start()
