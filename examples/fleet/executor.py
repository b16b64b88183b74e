"""Executes the steps of runs, with a token of the role `work`.

    foldwork serve --expose-run report
    FOLDWORK_CLIENT_TOKEN=... python3 -B executor.py http://127.0.0.1:7410
"""

import sys
import time

from worker import LEASE_MS, Refused, call, renewing


def execute(request):
    """Your own work goes here. What it returns is the step's output."""
    print(request["step"], request["dispatchId"], flush=True)
    time.sleep(request["input"]["seconds"])
    return [request["step"], *request["needs"].values()]


def dispatch(request, token):
    try:
        observation = {"kind": "succeeded", "output": execute(request)}
    except Exception as error:
        observation = {"kind": "failed", "reason": str(error)}
    call("runs.observe", dispatchId=request["dispatchId"], token=token, observation=observation)


def recover(held):
    """Answers for the attempts that a process which died has left open."""
    while rows := call("runs.unsettled", id=held["id"])["rows"]:
        for row in rows:
            if row["mayDispatch"]:
                dispatch(row["request"], held["token"])
            else:
                # The step may have had its effect, so an operator must say whether it did.
                unknown = {"kind": "unknown", "reason": "its executor died"}
                call("runs.observe", dispatchId=row["request"]["dispatchId"], token=held["token"], observation=unknown)


def drive(held):
    recover(held)
    while call("runs.get", id=held["id"])["closedAt"] is None:
        # One at a time, so that a crash leaves no attempt open that was never begun.
        requests = call("runs.prepare", **held, limit=1)
        if not requests:
            return call("runs.release", **held)
        dispatch(requests[0], held["token"])


while True:
    run = call("runs.claimNext", leaseMs=LEASE_MS)
    if run is None:
        time.sleep(0.5)
        continue
    held = {"id": run["id"], "token": run["lease"]["token"]}
    try:
        with renewing("runs.renew", held):
            drive(held)
    except Refused as refusal:
        print(refusal, file=sys.stderr)
