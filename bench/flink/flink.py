#!/usr/bin/env python3
"""Runs one workload of ../README.md on a real Apache Flink cluster on loopback and prints its figures as JSON."""

import argparse
import hashlib
import json
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

VERSION = "2.2.0"
HERE = Path(__file__).resolve().parent
PIPELINES = ["orders", "readings"]
OPENS = [
    f"--add-opens=java.base/{p}=ALL-UNNAMED"
    for p in "java.lang java.net java.io java.nio sun.nio.ch java.lang.reflect java.time java.util "
    "java.util.concurrent java.util.concurrent.atomic java.util.concurrent.locks".split()
]
# What Flink's start scripts would derive for a TaskManager with a 6 GiB heap and 1 GiB for RocksDB.
TASKMANAGER_JVM = ["-XX:MaxDirectMemorySize=1g", "-XX:+UseTransparentHugePages"]
TASKMANAGER_MEMORY = {
    "taskmanager.cpu.cores": 1,
    "taskmanager.memory.task.heap.size": "5888m",
    "taskmanager.memory.task.off-heap.size": "0b",
    "taskmanager.memory.framework.heap.size": "128m",
    "taskmanager.memory.framework.off-heap.size": "128m",
    "taskmanager.memory.network.min": "256m",
    "taskmanager.memory.network.max": "256m",
    "taskmanager.memory.managed.size": "1g",
    "taskmanager.memory.jvm-metaspace.size": "256m",
    "taskmanager.memory.jvm-overhead.min": "512m",
    "taskmanager.memory.jvm-overhead.max": "512m",
}
FAST_FAILOVER = {
    "heartbeat.interval": "500ms",
    "heartbeat.timeout": "3s",
    "heartbeat.rpc-failure-threshold": 1,
    "restart-strategy.type": "fixed-delay",
    "restart-strategy.fixed-delay.attempts": 1000,
    "restart-strategy.fixed-delay.delay": "100ms",
    "execution.state-recovery.from-local": "true",
}


def flink_home() -> Path:
    if home := os.environ.get("FLINK_HOME"):
        return Path(home)
    prefix = Path.home() / ".cache" / f"flink-{VERSION}"
    if not prefix.exists():
        package = f"apache-flink-libraries={VERSION}"
        subprocess.run(["micromamba", "create", "-yq", "-p", prefix, "-c", "conda-forge", "--no-deps", package],
                       check=True, stdout=sys.stderr)
    return next(prefix.rglob("flink-dist-*.jar")).parent.parent


def pipeline_libraries() -> Path:
    """Returns a folder with the jars that pom.xml names. Maven fetches them the first time."""
    pom = HERE / "pom.xml"
    jars = Path.home() / ".cache" / f"flink-libraries-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    if not jars.exists():
        partial = jars.with_suffix(".partial")
        subprocess.run(["mvn", "--batch-mode", "--quiet", "--file", pom, "dependency:copy-dependencies",
                        "-DincludeScope=runtime", f"-DoutputDirectory={partial}"], check=True, stdout=sys.stderr)
        partial.rename(jars)
    return jars


def free_port() -> int:
    with socket.socket() as s:
        s.bind(("127.0.0.1", 0))
        return s.getsockname()[1]


def wait_for(what: str, ready: Callable[[], Any], seconds: float = 900, pause: float = 0.1) -> Any:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if value := ready():
                return value
        except OSError:
            pass
        time.sleep(pause)
    raise SystemExit(f"timed out waiting for {what}")


class Cluster:
    """One JobManager and one-slot TaskManagers, each its own JVM."""

    def __init__(self, root: Path, gc: str, libraries: list[Path], settings: dict[str, Any]) -> None:
        self.root, self.gc = root, gc
        # The libraries come first, because Flink's own jar has misnamed copies of Jackson's classes for floats.
        self.classpath = os.pathsep.join(f"{folder}/*" for folder in [*libraries, flink_home() / "lib"])
        self.port = free_port()
        self.processes: list[subprocess.Popen[bytes]] = []
        config = {
            "jobmanager.rpc.address": "127.0.0.1", "jobmanager.bind-host": "127.0.0.1",
            "jobmanager.rpc.port": free_port(),
            "taskmanager.host": "127.0.0.1", "taskmanager.bind-host": "127.0.0.1",
            "rest.address": "127.0.0.1", "rest.bind-address": "127.0.0.1", "rest.port": self.port,
            "web.submit.enable": "false", "web.refresh-interval": 50, "web.checkpoints.history": 1000,
            "io.tmp.dirs": root, "parallelism.default": 2, "pipeline.object-reuse": "true",
            "execution.checkpointing.dir": f"file://{root}/checkpoints",
            **TASKMANAGER_MEMORY, **settings,
        }
        (root / "config.yaml").write_text("".join(f"{k}: {v}\n" for k, v in config.items()))
        (root / "log4j.properties").write_text("rootLogger.level = OFF\n")

    def java(self, *args: Any) -> list[str]:
        log = f"-Dlog4j.configurationFile={self.root}/log4j.properties"
        return ["java", *OPENS, log, f"-XX:+Use{self.gc}", "-cp", self.classpath, *map(str, args)]

    def start(self, taskmanagers: int, heap: str = "6g") -> None:
        runtime = "org.apache.flink.runtime"
        self.spawn(self.java("-Xmx1g", f"{runtime}.entrypoint.StandaloneSessionClusterEntrypoint"))
        wait_for("the JobManager", lambda: self.get("overview"), 60)
        for n in range(taskmanagers):
            self.spawn(self.java(f"-Xms{heap}", f"-Xmx{heap}", *TASKMANAGER_JVM, f"{runtime}.taskexecutor.TaskManagerRunner",
                                 f"-Dtaskmanager.resource-id={n + 1}"))
        wait_for("the TaskManagers", lambda: self.get("overview")["slots-total"] == taskmanagers, 60)

    def spawn(self, command: list[str], stdin: int = subprocess.DEVNULL, stdout: int = sys.stderr.fileno()) -> subprocess.Popen[bytes]:
        self.processes.append(subprocess.Popen([*command, "--configDir", str(self.root)], stdin=stdin, stdout=stdout))
        return self.processes[-1]

    def submit(self, jar: Path, *args: Any) -> str:
        subprocess.run(self.java("org.apache.flink.client.cli.CliFrontend", "run", "-d", "-c", jar.stem, jar, *args),
                       env={**os.environ, "FLINK_CONF_DIR": str(self.root)}, check=True, stdout=subprocess.DEVNULL)
        return "jobs/" + self.get("jobs")["jobs"][0]["id"]

    def finish(self, job: str) -> Any:
        """Waits for a job to finish, and returns its details."""
        wait_for("the job", lambda: self.get(f"{job}/status")["status"] in ("FINISHED", "FAILED"), pause=0.5)
        time.sleep(0.2)
        detail = self.get(job)
        if detail["state"] != "FINISHED":
            trace = self.get(f"{job}/exceptions")["exceptionHistory"]["entries"][0]["stacktrace"]
            root_cause = trace.rpartition("Caused by: ")[2]
            raise SystemExit("\n".join(root_cause.splitlines()[:8]))
        return detail

    def get(self, path: str) -> Any:
        return self.call("GET", path, None)

    def put(self, path: str, body: Any) -> Any:
        return self.call("PUT", path, json.dumps(body).encode())

    def call(self, method: str, path: str, body: bytes | None) -> Any:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        request = urllib.request.Request(f"http://127.0.0.1:{self.port}/{path}", body, {"Content-Type": "application/json"}, method=method)
        with direct.open(request, timeout=10) as reply:
            return json.load(reply)

    def peak_rss_mib(self) -> int:
        lines = (line for p in self.processes for line in Path(f"/proc/{p.pid}/status").read_text().splitlines())
        return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) // 1024

    def stop(self) -> None:
        for p in self.processes:
            p.kill()
            p.wait()


def build_jar(jar: Path, root: Path, classpath: str) -> None:
    """Compiles the class that the jar is named after, and those that it uses."""
    subprocess.run(["javac", "-proc:none", "-cp", classpath, "-sourcepath", HERE, "-d", root / "classes",
                    HERE / f"{jar.stem}.java"], check=True)
    subprocess.run(["jar", "cf", jar, "-C", root / "classes", "."], check=True)


def inject(cluster: Cluster, job: str, fault: signal.Signals) -> float:
    """Hits a busy TaskManager and returns the seconds until every subtask runs again with its state restored."""
    wait_for("five checkpoints", lambda: cluster.get(f"{job}/checkpoints")["counts"]["completed"] >= 5)
    vertex = cluster.get(job)["vertices"][0]["id"]
    victim = int(cluster.get(f"{job}/vertices/{vertex}")["subtasks"][0]["taskmanager-id"])
    began = time.time()
    cluster.processes[victim].send_signal(fault)

    def running_again() -> bool:
        return all(v["start-time"] > began * 1000 and v["tasks"]["RUNNING"] == v["parallelism"]
                   for v in cluster.get(job)["vertices"])

    wait_for("the recovery", running_again, pause=0.05)
    return round(time.time() - began, 2)


def measure(cluster: Cluster, args: argparse.Namespace) -> dict[str, Any]:
    if args.workload in PIPELINES:
        main_class, job_args = "Pipelines", [args.format, args.input, args.output, *filter(None, [args.brokers, args.registry])]
    else:
        main_class, job_args = "Workloads", [args.records, args.keys]
    jar = (args.jars or cluster.root) / f"{main_class}.jar"
    if not jar.exists():
        build_jar(jar, cluster.root, cluster.classpath)
    began = time.monotonic()
    cluster.start(3 if args.fault else 2)
    figures: dict[str, Any] = {"startup_s": round(time.monotonic() - began, 2), "idle_rss_mib": cluster.peak_rss_mib()}
    if args.until == "started":
        return figures
    job = cluster.submit(jar, args.workload, *job_args)
    if args.fault:
        figures["recovery_s"] = inject(cluster, job, signal.SIGKILL if args.fault == "kill" else signal.SIGSTOP)
        if args.until == "recovered":
            return figures
    detail = cluster.finish(job)
    seconds = (detail["end-time"] - min(v["start-time"] for v in detail["vertices"])) / 1000
    if args.workload not in PIPELINES:
        totals = {a["name"]: int(a["value"]) for a in cluster.get(f"{job}/accumulators")["user-task-accumulators"]}
        figures |= {"outputs": totals["outputs"], "checksum": f"{totals['checksum'] % 2**64:016x}"}
    done = [c for c in cluster.get(f"{job}/checkpoints")["history"] if c["status"] == "COMPLETED"]
    if not args.fault:
        figures |= {"seconds": seconds, "records_per_s": round(args.records / seconds)}
    return figures | {
        "checkpoints": len(done),
        "checkpoint_ms_median": statistics.median(c["end_to_end_duration"] for c in done) if done else None,
        "checkpoint_mib_median": round(statistics.median(c["checkpointed_size"] for c in done) / 2**20, 2) if done else None,
        "peak_rss_mib": cluster.peak_rss_mib(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["count", "words", "sliding", "session", "visits", "slow", *PIPELINES])
    parser.add_argument("--records", type=int, required=True, help="an even number")
    parser.add_argument("--keys", type=int, default=1_000_000)
    parser.add_argument("--input", help="the folder or topic that a pipeline reads")
    parser.add_argument("--output", help="the folder or topic that a pipeline writes")
    parser.add_argument("--brokers", help="Kafka's addresses, if those are topics")
    parser.add_argument("--format", choices=["json", "avro", "parquet"], default="json", help="avro for both topics, parquet for the output's files")
    parser.add_argument("--registry", help="the schema registry's URL, for avro")
    parser.add_argument("--backend", choices=["hashmap", "rocksdb"], default="hashmap")
    parser.add_argument("--interval", default="10s", help="between checkpoints")
    parser.add_argument("--gc", default="ParallelGC", help="the JVM's collector")
    parser.add_argument("--fault", choices=["kill", "freeze"], help="hit a TaskManager; a third one stands by")
    parser.add_argument("--fast-failover", action="store_true", help="tune heartbeats and restarts for recovery time")
    parser.add_argument("--until", choices=["started", "recovered", "finished"], default="finished",
                        help="stop once the cluster has started, the job has recovered, or the job has finished")
    parser.add_argument("--jars", type=Path, help="a folder that keeps the compiled jobs from run to run")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="any other Flink setting")
    args = parser.parse_args()
    settings = {
        "state.backend.type": args.backend,
        "execution.checkpointing.interval": args.interval,
        "execution.checkpointing.incremental": "true",
        "state.backend.rocksdb.use-bloom-filter": "true",
        # Without a fault to recover from, a failure is reported at once, and not retried for ever.
        **({} if args.fault else {"restart-strategy.type": "disable"}),
        **(FAST_FAILOVER if args.fast_failover else {}),
        **dict(s.split("=", 1) for s in args.set),
    }
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with tempfile.TemporaryDirectory(prefix="flink-peer-") as root:
        libraries = [pipeline_libraries()] if args.workload in PIPELINES else []
        cluster = Cluster(Path(root), args.gc, libraries, settings)
        try:
            figures = measure(cluster, args)
        finally:
            cluster.stop()
    run = {"engine": f"flink {VERSION}", "workload": args.workload, "backend": args.backend,
           "records": args.records, "keys": args.keys}
    print(json.dumps(run | figures))


if __name__ == "__main__":
    main()
