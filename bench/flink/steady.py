#!/usr/bin/env python3
"""Runs Steady.java on a Flink cluster, and makes a change for each line of input: upgrade, kill or rescale.

It prints an empty line once the state is filled, and after each change, when two more checkpoints are complete.
The end of the input stops the cluster.
"""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.dont_write_bytecode = True
from flink import FAST_FAILOVER, Cluster, build_jar, wait_for

TASKMANAGERS = 4
# These are the settings with which Flink pauses least.
SHORT_PAUSES = {
    **FAST_FAILOVER,
    # A TaskManager that is busy for 3 s on shared cores must not count as lost. A dead one refuses the next heartbeat.
    "heartbeat.timeout": "50s",
    "jobmanager.scheduler": "adaptive",
    "jobmanager.adaptive-scheduler.executing.cooldown-after-rescaling": "0s",
    "execution.state-recovery.claim-mode": "CLAIM",
    "state.backend.rocksdb.use-ingest-db-restore-mode": "true",
}
OTHER_SETTINGS = {
    "execution.target": "remote",
    "execution.checkpointing.interval": "1s",
    "execution.checkpointing.incremental": "true",
    "state.backend.rocksdb.use-bloom-filter": "true",
    "state.backend.forst.use-bloom-filter": "true",
}


class Job:
    def __init__(self, cluster: Cluster, client: subprocess.Popen[bytes]) -> None:
        self.cluster, self.client = cluster, client
        self.await_submitted()

    def await_submitted(self) -> None:
        assert self.client.stdout
        if not (job_id := self.client.stdout.readline().decode().strip()):
            raise SystemExit("Flink could not stop or submit the job")
        self.path = f"jobs/{job_id}"

    def vertices(self, fill: bool) -> list[dict]:
        detail = self.cluster.get(self.path)
        if detail["state"] == "FAILED":
            self.cluster.finish(self.path)
        return [v for v in detail["vertices"] if ("fill" in v["name"]) == fill]

    def await_filled(self) -> None:
        wait_for("the keys to be filled", lambda: any(v["status"] == "FINISHED" for v in self.vertices(fill=True)), pause=1)

    def await_restarted(self, since: float) -> None:
        def restarted() -> bool:
            vertices = self.vertices(fill=False)
            return bool(vertices) and all(v["start-time"] > since * 1000 and v["tasks"]["RUNNING"] == v["parallelism"] for v in vertices)

        wait_for("the job to run again", restarted, pause=0.25)

    def await_checkpoints(self) -> None:
        since = time.time() * 1000

        def completed() -> int:
            history = self.cluster.get(f"{self.path}/checkpoints")["history"]
            return sum(c["status"] == "COMPLETED" and c["trigger_timestamp"] > since for c in history)

        wait_for("two checkpoints", lambda: completed() >= 2, pause=0.25)

    def upgrade(self) -> None:
        assert self.client.stdin
        self.client.stdin.write(b"\n")
        self.client.stdin.flush()
        self.await_submitted()

    def kill(self) -> None:
        keyed = self.vertices(fill=False)[-1]["id"]
        victim = self.cluster.get(f"{self.path}/vertices/{keyed}")["subtasks"][0]["taskmanager-id"]
        self.cluster.processes[int(victim)].kill()

    def rescale(self) -> None:
        wanted = {vertex: {"parallelism": {"lowerBound": 1, "upperBound": 3}} for vertex in self.cluster.get(f"{self.path}/resource-requirements")}
        self.cluster.put(f"{self.path}/resource-requirements", wanted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", choices=["rocksdb", "forst"])
    parser.add_argument("keys", type=int)
    parser.add_argument("probe_port", type=int, help="the UDP port on loopback that hears of each probe")
    parser.add_argument("output", help="the folder for the probes' counts")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with tempfile.TemporaryDirectory(prefix="flink-peer-") as name:
        root = Path(name)
        cluster = Cluster(root, "ParallelGC", [root], {"state.backend.type": args.backend, **SHORT_PAUSES, **OTHER_SETTINGS})
        try:
            build_jar(root / "Steady.jar", root, cluster.classpath)
            cluster.start(TASKMANAGERS, heap="2g")
            command = cluster.java("-Xmx512m", "Steady", args.keys, args.probe_port, args.output)
            job = Job(cluster, cluster.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            job.await_filled()
            job.await_checkpoints()
            print(flush=True)
            for line in sys.stdin:
                began = time.time()
                {"upgrade": job.upgrade, "kill": job.kill, "rescale": job.rescale}[line.strip()]()
                job.await_restarted(began)
                job.await_checkpoints()
                print(flush=True)
        finally:
            cluster.stop()


if __name__ == "__main__":
    main()
