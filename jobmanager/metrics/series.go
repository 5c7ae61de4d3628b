package metrics

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/trouble"
	"github.com/weirstream/weir/jobmanager/flow"
	"github.com/weirstream/weir/jobmanager/why"
)

type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) family {
	return family{prometheus.NewDesc("weir_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) family {
	return family{prometheus.NewDesc("weir_"+name+"_total", help, labels, nil), prometheus.CounterValue}
}

// jobLabel is not "job", which Prometheus gives to the scrape's target.
const jobLabel = "job_name"

var (
	leader       = gauge("leader", "Whether this JobManager leads. Only the leader has other Weir metrics.")
	standbys     = gauge("standbys", "JobManagers that stand by.")
	taskManagers = gauge("taskmanagers", "TaskManagers in the cluster.")
	slots        = gauge("slots", "Slots that a TaskManager offers.", "taskmanager")
	slotsUsed    = gauge("slots_used", "Slots in use. More than are offered while a job is degraded.", "taskmanager")
	lost         = gauge("taskmanager_lost_seconds", "How long ago a TaskManager was lost, for a day or until it is back.", "taskmanager")

	stuck         = gauge("job_stuck", "Whether weir why finds something that keeps the job from committing output.", jobLabel)
	delay         = gauge("job_watermark_delay_seconds", "How far the job's slowest watermark is behind the clock.", jobLabel)
	state         = gauge("job_state", "1 for the job's state, and 0 for the others.", jobLabel, "state")
	parallelism   = gauge("job_parallelism", "The job's parallelism.", jobLabel)
	degraded      = gauge("job_degraded", "Whether the job shares slots.", jobLabel)
	retrying      = gauge("job_retrying", "Calls that are being retried, such as commits and uploads.", jobLabel)
	restarts      = counter("job_restarts", "Attempts that ended in a failure.", jobLabel)
	setAside      = counter("set_aside", "Records that were set aside after a failure.", jobLabel)
	callAge       = gauge("call_age_seconds", "How long the oldest failing call of a MapAsync has been failing.", jobLabel)
	checkpoints   = counter("checkpoints", "Completed checkpoints.", jobLabel)
	checkpointAge = gauge("checkpoint_age_seconds", "Time since the last checkpoint, or else since submission.", jobLabel)
	interval      = gauge("checkpoint_interval_seconds", "How often the job is meant to take a checkpoint.", jobLabel)
	commitAge     = gauge("commit_age_seconds", "How long checkpointed output has waited to be committed.", jobLabel)
	duration      = gauge("checkpoint_duration_seconds", "How long the last checkpoint took.", jobLabel)
	stateBytes    = gauge("checkpoint_state_bytes", "The size of the last checkpoint.", jobLabel)
	uploadedBytes = gauge("checkpoint_uploaded_bytes", "What was uploaded for the last checkpoint.", jobLabel)

	recordsIn     = counter("records_in", "Records that a chain has read or received.", jobLabel, "operator", "subtask")
	recordsOut    = counter("records_out", "Records that a chain has sent to others.", jobLabel, "operator", "subtask")
	idle          = counter("idle_seconds", "Time that a chain has waited for input.", jobLabel, "operator", "subtask")
	backpressured = counter("backpressured_seconds", "Time that a chain has waited for what comes after it.", jobLabel, "operator", "subtask")
	watermark     = gauge("watermark_timestamp_seconds", "A chain's watermark, in Unix time.", jobLabel, "operator", "subtask")
	sourceLag     = gauge("source_lag_records", "Records that a source has yet to read.", jobLabel, "operator", "subtask")
	userCounter   = counter("custom", "A counter that an operator publishes.", jobLabel, "operator", "subtask", "name")
	userGauge     = gauge("custom_level", "A gauge that an operator publishes.", jobLabel, "operator", "subtask", "name")
)

type scrape chan<- prometheus.Metric

// add cannot fail on a label, since the strings of a protobuf message are valid UTF-8.
func (s scrape) add(f family, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(f.desc, f.kind, value, labels...)
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func (s scrape) cluster(cluster *weirpb.ClusterStatus) {
	s.add(standbys, float64(len(cluster.Standbys)))
	s.add(taskManagers, float64(len(cluster.Taskmanagers)))
	for _, t := range cluster.Taskmanagers {
		s.add(slots, float64(t.Slots), t.Id)
		s.add(slotsUsed, float64(t.SlotsUsed), t.Id)
	}
	for _, t := range cluster.Lost {
		s.add(lost, max(cluster.Now.AsTime().Sub(t.Time.AsTime()).Seconds(), 0), t.Id)
	}
}

func (s scrape) job(job *weirpb.JobStatus) {
	for number, name := range weirpb.JobState_name {
		if number != 0 {
			s.add(state, truth(number == int32(job.State)), job.Name, name)
		}
	}
	s.add(restarts, float64(job.FailuresTotal), job.Name)
	s.add(setAside, float64(job.SetAsideTotal), job.Name)
	s.add(checkpoints, float64(job.CheckpointsCompleted), job.Name)
	// The ages of a job that has ended would grow for ever, and set off every alert.
	if job.Ended != nil {
		return
	}
	s.add(parallelism, float64(job.Parallelism), job.Name)
	s.add(degraded, truth(job.Degraded), job.Name)
	s.add(retrying, float64(len(job.Troubles)), job.Name)
	s.add(checkpointAge, age(job, job.LastCheckpoint, job.Submitted), job.Name)
	s.add(interval, job.CheckpointInterval.AsDuration().Seconds(), job.Name)
	s.add(callAge, trouble.OldestCall(job).Seconds(), job.Name)
	s.add(commitAge, age(job, job.UncommittedSince), job.Name)
	if n := len(job.Retained); n > 0 {
		last := job.Retained[n-1]
		s.add(duration, last.Duration.AsDuration().Seconds(), job.Name)
		s.add(stateBytes, float64(last.StateBytes), job.Name)
		s.add(uploadedBytes, float64(last.UploadedBytes), job.Name)
	}
	tasks := flow.Of(job)
	subtasks := flow.Subtasks(tasks)
	s.add(stuck, truth(why.ExplainTasks(job, tasks).Concern().GetStuck()), job.Name)
	if seconds, known := flow.WatermarkDelay(subtasks, job.Now.AsTime()); known {
		s.add(delay, seconds, job.Name)
	}
	for _, subtask := range subtasks {
		s.subtask(job.Name, subtask)
	}
}

// age returns the seconds since the first of the times that is set, or zero.
func age(job *weirpb.JobStatus, times ...*timestamppb.Timestamp) float64 {
	for _, t := range times {
		if t != nil {
			return max(job.Now.AsTime().Sub(t.AsTime()).Seconds(), 0)
		}
	}
	return 0
}

func (s scrape) subtask(job string, t *flow.Subtask) {
	head, index := t.Of.Head().Id, strconv.Itoa(int(t.Subtask))
	s.add(recordsIn, float64(t.RecordsIn), job, head, index)
	s.add(recordsOut, float64(t.RecordsOut), job, head, index)
	s.add(idle, t.Idle.AsDuration().Seconds(), job, head, index)
	s.add(backpressured, t.Backpressured.AsDuration().Seconds(), job, head, index)
	if t.WatermarkMicros != nil {
		s.add(watermark, float64(*t.WatermarkMicros)/1e6, job, head, index)
	}
	for _, c := range t.Counters {
		switch value := float64(c.Value); {
		case !c.Gauge:
			s.add(userCounter, value, job, c.Operator, index, c.Name)
		case t.Source && c.Operator == head && c.Name == flow.LagGauge:
			s.add(sourceLag, value, job, head, index)
		default:
			s.add(userGauge, value, job, c.Operator, index, c.Name)
		}
	}
}
