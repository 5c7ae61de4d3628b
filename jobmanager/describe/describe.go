// Package describe puts a job's status into words, so that the commands and the dashboard say the same.
// Package why does that for what holds a job back.
package describe

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// A Fact is one labelled line about a job.
type Fact struct {
	Label string `json:"label"`
	Text  string `json:"text"`
}

// Facts describes what only some jobs have: autoscaling, copies of their state, a way back, and records to skip.
func Facts(job *weirpb.JobStatus) []Fact {
	facts := []Fact{}
	add := func(label, text string) {
		if text != "" {
			facts = append(facts, Fact{label, text})
		}
	}
	add("Autoscaling", autoscaling(job))
	add("Followers", Followers(job.Followers))
	add("Standby", Followers(job.Standby))
	for _, m := range job.Mirrors {
		add("Mirror", mirror(job, m))
	}
	if first := job.StoppedFirst; first != nil {
		add("Stopped first", Ago(job.Now, first.Time)+", because "+first.Failure.GetMessage())
	}
	if r := job.Retention; r.GetSavepointEvery() != nil {
		add("Schedule", fmt.Sprintf("a savepoint every %v, of which the last %d are kept", r.SavepointEvery.AsDuration(), r.Savepoints))
	}
	if n := len(job.RollbackPoints); n > 0 {
		point := job.RollbackPoints[n-1]
		changed := Ago(job.Now, timestamppb.New(lifecycle.ChangeTime(point)))
		add("Rollback", fmt.Sprintf("to before the %s of %s, until %s", point.Change, changed, UTC(point.Expires)))
	}
	for _, position := range job.Skip {
		add("Skips", position)
	}
	return facts
}

// autoscaling returns a job's range and the reason for its parallelism, or nothing if it has no range.
func autoscaling(job *weirpb.JobStatus) string {
	if job.Autoscale == nil {
		return ""
	}
	text := fmt.Sprintf("%d..%d", job.Autoscale.Min, job.Autoscale.Max)
	if job.AutoscaleReason != "" {
		text += ": " + job.AutoscaleReason
	}
	return text
}

// MissingLogs returns a sentence for each TaskManager that is known to have run the job, and is not in the cluster now.
func MissingLogs(job *weirpb.JobStatus, cluster *weirpb.ClusterStatus) (notes []string) {
	var ran []string
	for _, incident := range job.Failures {
		ran = append(ran, incident.Taskmanager)
	}
	for _, worker := range job.Workers {
		ran = append(ran, worker.Taskmanager)
	}
	for _, lost := range cluster.Lost {
		if slices.Contains(lost.Jobs, job.Name) && lost.Time.AsTime().After(job.Submitted.AsTime()) {
			ran = append(ran, lost.Id)
		}
	}
	slices.Sort(ran)
	for _, id := range slices.Compact(ran) {
		if id != "" && !slices.ContainsFunc(cluster.Taskmanagers, func(t *weirpb.TaskManagerStatus) bool { return t.Id == id }) {
			notes = append(notes, "TaskManager "+id+" ran this job, and is gone. Its part of the log is in its --data folder, and can be read here once it is back.")
		}
	}
	return notes
}
