#!/usr/bin/env python3
"""Keeps one Flink cluster up, and runs a Nexmark query on it for each line of input: QUERY EVENTS FOLDER.

The query leaves its answer in the folder, and its figures are printed as a line of JSON. A query that fails ends the program.
"""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

sys.dont_write_bytecode = True
from flink import HERE, Cluster

# The settings of github.com/nexmark/nexmark that bear on speed.
NEXMARK = {
    "execution.checkpointing.interval": "180s",
    "execution.checkpointing.incremental": "true",
    "execution.checkpointing.checkpoints-after-tasks-finish.enabled": "false",
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "2s",
    "table.exec.mini-batch.size": 50000,
    "table.optimizer.distinct-agg.split.enabled": "true",
}
OTHER_SETTINGS = {
    "execution.target": "remote",
    "restart-strategy.type": "disable",
    "state.backend.rocksdb.use-bloom-filter": "true",
    "table.local-time-zone": "UTC",
}
# A join and a ranking, so that the JVMs have compiled the network and the backend before anything is timed.
WARM_UP = ("q9", 400_000)


def build_jar(root: Path, classpath: str) -> None:
    """Puts the jar where every JVM of the cluster loads it, so that what they compile of it outlasts a job."""
    classes = root / "classes"
    subprocess.run(["javac", "-proc:none", "-cp", classpath, "-d", classes, *(HERE / "nexmark").glob("*.java")], check=True)
    services = classes / "META-INF" / "services"
    services.mkdir(parents=True)
    (services / "org.apache.flink.table.factories.Factory").write_text("Tables\n")
    subprocess.run(["jar", "cf", root / "nexmark.jar", "-C", classes, "."], check=True)


def start(cluster: Cluster) -> subprocess.Popen[bytes]:
    """Starts the cluster, and returns the driver that submits queries to it."""
    build_jar(cluster.root, cluster.classpath)
    cluster.start(2)
    # With the quick compiler alone, the planner's JVM is idle by the time that a job runs.
    command = cluster.java("-Xmx1g", "-XX:TieredStopAtLevel=1", "Driver", HERE / "nexmark" / "queries.sql")
    return cluster.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def run(cluster: Cluster, driver: subprocess.Popen[bytes], query: str, events: int, folder: Path) -> dict[str, float]:
    assert driver.stdin and driver.stdout
    driver.stdin.write(f"{query} {events} {folder}\n".encode())
    driver.stdin.flush()
    if not (job_id := driver.stdout.readline().decode().strip()):
        raise SystemExit(f"Flink could not plan or submit {query}")
    job = f"jobs/{job_id}"
    detail = cluster.finish(job)
    began = max(subtask["timestamps"]["RUNNING"] for vertex in detail["vertices"]
                for subtask in cluster.get(f"{job}/vertices/{vertex['id']}/subtasktimes")["subtasks"]) / 1000
    # The time for which a source lingers is not counted: see EventSource.java.
    ended = max((mark.stat().st_mtime for mark in folder.glob(".last-event-*")), default=detail["end-time"] / 1000)
    seconds = max(ended - began, 0.001)
    return {"seconds": seconds, "records_per_s": events / seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", choices=["hashmap", "rocksdb"])
    settings = {"state.backend.type": parser.parse_args().backend, **NEXMARK, **OTHER_SETTINGS}
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with tempfile.TemporaryDirectory(prefix="flink-peer-") as name:
        root = Path(name)
        cluster = Cluster(root, "ParallelGC", [root], settings)
        try:
            driver = start(cluster)
            run(cluster, driver, *WARM_UP, root)
            for line in sys.stdin:
                query, events, folder = line.rstrip("\n").split(" ", 2)
                print(json.dumps(run(cluster, driver, query, int(events), Path(folder))), flush=True)
        finally:
            cluster.stop()


if __name__ == "__main__":
    main()
