package main

import (
	"slices"

	"github.com/weirstream/weir/bench/results"
)

// The figures that tables show. flink.py prints those that it has under the same names.
const (
	seconds        = "seconds"
	peakMemory     = "peak_rss_mib"
	checkpointTime = "checkpoint_ms_median"
	checkpointSize = "state_mib"
	recoveryTime   = "recovery_s"
	handlingGap    = "handling_gap_ms"
	startTime      = "startup_s"
	idleMemory     = "idle_rss_mib"
	idleCPU        = "idle_cpu_percent"
	recordCPU      = "cpu_us_per_record"
	latencyP50     = "p50_ms"
	latencyP99     = "p99_ms"
	latencyMax     = "max_ms"
	upgradePause   = "upgrade_s"
	rescalePause   = "rescale_s"
)

const million = 1_000_000

// A race is a row of the speed table.
type race struct {
	name, label string
	load
	target float64
}

var races = []race{
	{"count-heap", "`count`, heap", load{workload: "count", records: 150 * million, keys: million}, 6},
	{"words-heap", "`words`, heap", load{workload: "words", records: 15 * million, keys: million}, 4},
	{"sliding-heap", "`sliding`, heap", load{workload: "sliding", records: 20 * million, keys: 100_000}, 15},
	{"session-heap", "`session`, heap", load{workload: "session", records: 30 * million, keys: 200_000}, 12},
	{"visits-heap", "`visits`, heap", load{workload: "visits", records: 40 * million, keys: 200_000}, 5},
	{"count-disk", "`count`, disk", load{workload: "count", records: 20 * million, keys: million, diskMiB: 1024}, 20},
	{"count-cold", "`count`, disk, cold", load{workload: "count", records: 30 * million, keys: 100 * million, diskMiB: 256}, 2},
	{"sliding-disk", "`sliding`, disk", load{workload: "sliding", records: 3 * million, keys: 100_000, diskMiB: 1024}, 25},
	{"visits-disk", "`visits`, disk", load{workload: "visits", records: 10 * million, keys: 200_000, diskMiB: 1024}, 8},
}

var (
	orders       = load{workload: "orders", records: 6 * million, keys: 500_000}
	ordersOnDisk = load{workload: "orders", records: 6 * million, keys: 500_000, diskMiB: 1024}
	readings     = load{workload: "readings", records: 3 * million, keys: 100_000}
)

var pipelines = []pipeline{
	{race{"orders-files-heap", "`orders`, files, heap", orders, 6}, (*inputs).files},
	{race{"orders-files-disk", "`orders`, files, disk", ordersOnDisk, 6}, (*inputs).files},
	{race{"orders-kafka-heap", "`orders`, Kafka, heap", orders, 4}, (*inputs).kafka},
	{race{"orders-kafka-disk", "`orders`, Kafka, disk", ordersOnDisk, 4}, (*inputs).kafka},
	{race{"readings-files-heap", "`readings`, files, heap", readings, 6}, (*inputs).files},
	{race{"orders-avro-heap", "`orders`, Avro in Kafka, heap", orders, 3}, (*inputs).avro},
	{race{"readings-parquet-heap", "`readings`, files to Parquet, heap", readings, 3}, (*inputs).parquet},
}

func (r race) tableRow() results.Speed {
	return results.Speed{Row: r.name, Label: r.label, Records: r.records, Keys: r.keys, Target: r.target}
}

func rows(f flink, in *inputs) (all []row) {
	for _, r := range races {
		all = append(all, row{name: r.name, weir: r.scaled().speed, flink: f.speed(r.scaled())})
	}
	for _, p := range pipelines {
		all = append(all, row{name: p.name, weir: p.speed(in), flink: f.pipeline(p, in)})
	}
	slow := load{workload: "slow", records: 1_200_000, keys: million}.scaled()
	all = slices.Concat(all, changeRows(f), []row{
		{name: "kill", weir: killTaskManager, flink: f.fault("kill"), tuned: f.fault("kill", "--fast-failover")},
		{name: "freeze", weir: freezeTaskManager, flink: f.fault("freeze"), tuned: f.fault("freeze", "--fast-failover")},
		{name: "checkpoint", weir: slow.checkpoints, flink: f.checkpoints(slow), tuned: f.checkpoints(slow, "--set", "execution.checkpointing.unaligned.enabled=true")},
		{name: "start", weir: startCluster, flink: f.start()},
		{name: "latency", weir: latency},
		{name: "reads", weir: liveReads},
		{name: "idle", weir: idleJob},
		{name: "pause", weir: pauses},
		{name: "failover", weir: killLeader},
		{name: "restart", weir: restartJobManager},
	})
	for _, q := range slices.Concat(nexmarkQueries()) {
		all = append(all, row{name: q.name, weir: q.speed, flink: f.query(q)})
	}
	return all
}

func sheet() results.Sheet {
	limit := func(row, figure, label string, target float64, unit string) results.Limit {
		return results.Limit{Row: row, Figure: figure, Label: label, Target: target, Unit: unit}
	}
	s := results.Sheet{
		MeanTarget: 15,
		Compared: []results.Limit{
			limit("kill", recoveryTime, "Recovery from `kill -9` of a TaskManager", 0.7, " s"),
			limit("freeze", recoveryTime, "Recovery from a frozen TaskManager", 6, " s"),
			limit("checkpoint", checkpointTime, "Median checkpoint in `slow`", 190, " ms"),
			limit("start", startTime, "Cluster start, until slots are free", 0.5, " s"),
			limit("start", idleMemory, "Memory of the idle cluster", 120, " MiB"),
		},
		Alone: []results.Limit{
			limit("count-heap", peakMemory, "Peak memory of all processes in `count`, heap", 500, " MiB"),
			limit("latency", latencyP50, "Latency at 1 M records/s, p50", 0, " ms"),
			limit("latency", latencyP99, "Latency at 1 M records/s, p99", 10, " ms"),
			limit("latency", latencyMax, "Latency at 1 M records/s, greatest", 0, " ms"),
			limit("reads", latencyP99, "Live reads of 20,000 keys/s at 1 M records/s, p99", 5, " ms"),
			limit("idle", idleCPU, "CPU of an idle job's workers, of one core", 1, "%"),
			limit("pause", upgradePause, "Pause for an upgrade", 1, " s"),
			limit("pause", rescalePause, "Pause for a rescale", 1, " s"),
			limit("failover", handlingGap, "Gap in handling at `kill -9` of the leader", 100, " ms"),
			limit("failover", recoveryTime, "Time from then to a new checkpoint", 7, " s"),
			limit("restart", handlingGap, "Gap in handling at a restart of the only JobManager", 100, " ms"),
			limit("restart", recoveryTime, "Time from its `kill -9` to a new checkpoint", 0, " s"),
		},
		Costs: []results.Cost{
			{Figure: seconds, Label: "Time", Unit: " s"},
			{Figure: peakMemory, Label: "Peak memory", Unit: " MiB"},
			{Figure: checkpointSize, Label: "Checkpoint size", Unit: " MiB"},
			{Figure: recoveryTime, Label: "Recovery", Unit: " s"},
		},
	}
	for _, r := range races {
		s.Speeds = append(s.Speeds, r.tableRow())
	}
	for _, p := range pipelines {
		s.Pipelines = append(s.Pipelines, p.tableRow())
		s.Alone = append(s.Alone, limit(p.name, recordCPU, "Workers' CPU time for a record in "+p.label, 0, " µs"))
	}
	s.Pauses = changeLimits()
	heap, disk := nexmarkQueries()
	s.Suites = []results.Suite{nexmarkSuite("Nexmark, heap", heap), nexmarkSuite("Nexmark, disk", disk)}
	for _, c := range growthCases {
		s.Growth = append(s.Growth, results.Case{Row: c.name, Label: c.label})
	}
	return s
}
