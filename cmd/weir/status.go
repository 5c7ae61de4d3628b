package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/client"
	"github.com/weirstream/weir/jobmanager/describe"
	"github.com/weirstream/weir/jobmanager/why"
)

// shownFailures is how many of the latest failures `status` prints.
const shownFailures = 3

func jobsCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "jobs", Short: "List the jobs", Args: arguments()}
	asJSON := jsonFlag(cmd)
	cmd.RunE = g.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		jobs, err := c.Jobs(ctx)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSONList(jobs)
		}
		t := newTable("NAME", "STATE", "PARALLELISM", "ATTEMPT", "CHECKPOINTS", "LAST CHECKPOINT", "SUBMITTED", "NOTE")
		for _, job := range jobs {
			notes := remarks(job)
			if job.Concern.GetStuck() && job.State == weirpb.JobState_RUNNING {
				notes = append(notes, "stuck: see `weir why "+job.Name+"`")
			}
			t.row(job.Name, job.State, job.Parallelism, job.Attempt, job.CheckpointsCompleted,
				ago(job.Now, job.LastCheckpoint), ago(job.Now, job.Submitted), strings.Join(notes, "; "))
		}
		t.flush()
		return nil
	})
	return cmd
}

func statusCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "status NAME", Short: "Show a job's state, progress and failures", Args: arguments("NAME")}
	asJSON := jsonFlag(cmd)
	cmd.RunE = g.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		job, err := c.Status(ctx, args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(job)
		}
		printStatus(job)
		return nil
	})
	return cmd
}

func printStatus(job *weirpb.JobStatus) {
	t := newTable()
	t.row("Name", job.Name)
	t.row("State", strings.Join(append([]string{job.State.String()}, remarks(job)...), ", "))
	answer := why.Explain(job)
	if concern := answer.Concern(); concern.GetStuck() && job.State == weirpb.JobState_RUNNING {
		t.row("Stuck", concern.Text)
	}
	t.row("Attempt", job.Attempt)
	t.row("Parallelism", job.Parallelism)
	t.row("Backend", (*backend)(&job.Backend))
	t.rowIf("TaskManagers", strings.Join(job.Taskmanagers, ", "))
	t.row("Submitted", ago(job.Now, job.Submitted))
	checkpoints := fmt.Sprintf("%d completed, one every %v", job.CheckpointsCompleted, job.CheckpointInterval.AsDuration())
	if len(job.Retained) > 0 {
		checkpoints += fmt.Sprintf("; the last %s, of %s", ago(job.Now, job.LastCheckpoint), size(job.Retained[len(job.Retained)-1].StateBytes))
	}
	t.row("Checkpoints", checkpoints)
	if len(job.Workers) > 0 {
		t.row("Records read", number(recordsRead(job))+" in this attempt")
	}
	t.rowIf("Storage", job.FolderUrl)
	t.rowIf("Savepoint", job.Savepoint)
	if wait := job.OperationWait; wait != nil {
		t.row("Waits for", wait.What+describeLimit(wait))
	}
	for _, fact := range describe.Facts(job) {
		t.row(fact.Label, fact.Text)
	}
	for _, trouble := range job.Troubles {
		t.row("Retrying", trouble)
	}
	if job.SetAsideTotal > 0 {
		t.row("Set aside", number(int64(job.SetAsideTotal))+" in all")
	}
	t.flush()
	for _, record := range job.SetAside {
		fmt.Printf("\nSet aside %s:\n%s\n", ago(job.Now, record.Time), indent(printable(record.Description)))
	}
	for _, incident := range job.Failures[max(len(job.Failures)-shownFailures, 0):] {
		fmt.Printf("\nAttempt %d ended %s:\n%s\n", incident.Attempt, ago(job.Now, incident.Time), indent(printable(incident.Failure.GetMessage())))
	}
	printRemedies(answer)
}

// remarks returns what is out of the ordinary about a job.
func remarks(job *weirpb.JobStatus) []string {
	var all []string
	if job.WaitingFor != "" {
		all = append(all, "waiting for "+job.WaitingFor)
	}
	if job.Degraded {
		all = append(all, "degraded: it shares slots")
	}
	if job.Operation != "" {
		all = append(all, job.Operation+" under way")
	}
	return all
}

// headline describes a job in one line.
func headline(job *weirpb.JobStatus) string {
	line := fmt.Sprintf("%s is %s", job.Name, job.State)
	if job.State == weirpb.JobState_RUNNING {
		line += fmt.Sprintf(" at parallelism %d on %s", job.Parallelism, strings.Join(job.Taskmanagers, ", "))
	}
	return strings.Join(append([]string{line}, remarks(job)...), ", ")
}

func lastFailure(job *weirpb.JobStatus) *weirpb.Failure {
	if len(job.Failures) == 0 {
		return nil
	}
	return job.Failures[len(job.Failures)-1].Failure
}

// recordsRead counts what the sources have read in the current attempt.
func recordsRead(job *weirpb.JobStatus) (n int64) {
	for _, worker := range job.Workers {
		for _, task := range worker.GetStats().GetTasks() {
			if task.Source {
				n += int64(task.RecordsIn)
			}
		}
	}
	return n
}

func checkpointsCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "checkpoints NAME",
		Short: "List the checkpoints that a job can be restored from",
		Long:  "List the checkpoints that a job can be restored from, oldest first. `submit --from` takes a location.",
		Args:  arguments("NAME"),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = g.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		job, err := c.Status(ctx, args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printCheckpointsJSON(job)
		}
		t := newTable("ID", "KIND", "TRIGGERED", "TOOK", "STATE", "UPLOADED", "LOCATION")
		for _, done := range job.Retained {
			t.row(done.Barrier.GetCheckpoint(), strings.ToLower(done.Barrier.GetKind().String()), ago(job.Now, done.Triggered),
				short(done.Duration.AsDuration()), size(done.StateBytes), size(done.UploadedBytes), client.CheckpointURL(job, done))
		}
		t.flush()
		noteRollbackPoints(job)
		if next := job.InFlight; next != nil {
			notef("checkpoint %d was triggered %s, and waits for %d subtasks", next.Barrier.GetCheckpoint(), ago(job.Now, next.Triggered), len(next.Missing))
		}
		return nil
	})
	return cmd
}

func printCheckpointsJSON(job *weirpb.JobStatus) error {
	list := []jsonObject{}
	for _, done := range job.Retained {
		object := objectOf(done.ProtoReflect())
		delete(object, "barrier")
		object["id"], object["kind"], object["location"] = done.Barrier.GetCheckpoint(), done.Barrier.GetKind().String(), client.CheckpointURL(job, done)
		list = append(list, object)
	}
	return encodeJSON(list)
}

func clusterCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show the leader, the TaskManagers and their slots", Args: arguments()}
	asJSON := jsonFlag(cmd)
	cmd.RunE = g.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		cluster, err := c.Cluster(ctx)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cluster)
		}
		printCluster(cluster)
		return nil
	})
	return cmd
}

func printCluster(cluster *weirpb.ClusterStatus) {
	var slots, free uint32
	for _, t := range cluster.Taskmanagers {
		slots, free = slots+t.Slots, free+t.Slots-min(t.SlotsUsed, t.Slots)
	}
	t := newTable()
	t.row("Leader", cluster.Leader)
	t.rowIf("Standbys", strings.Join(cluster.Standbys, ", "))
	if cluster.StorageServed {
		t.row("Storage", cluster.Storage+", served by the JobManager")
	} else {
		t.row("Storage", cluster.Storage)
	}
	t.row("Slots", fmt.Sprintf("%d free of %d", free, slots))
	for _, trouble := range cluster.Troubles {
		t.row("Retrying", trouble)
	}
	for _, m := range cluster.Taskmanagers {
		for _, reason := range m.Troubles {
			t.row("Avoiding", m.Id+": "+reason)
		}
	}
	for _, m := range cluster.Lost {
		t.row("Lost", fmt.Sprintf("%s on %s, which %s %s", m.Id, m.Host, m.How, ago(cluster.Now, m.Time)))
	}
	t.flush()
	if len(cluster.Taskmanagers) == 0 {
		notef("there is no TaskManager yet: start one with `weir taskmanager start`")
		return
	}
	fmt.Println()
	t = newTable("TASKMANAGER", "HOST", "PID", "PLATFORM", "SLOTS USED", "MEMORY", "JOBS")
	for _, m := range cluster.Taskmanagers {
		jobs := m.Jobs
		if m.Leaving {
			jobs = slices.Concat(jobs, []string{"(leaving)"})
		}
		t.row(m.Id, m.Host, m.Pid, m.Platform, fmt.Sprintf("%d of %d", m.SlotsUsed, m.Slots), size(m.Memory), strings.Join(jobs, " "))
	}
	t.flush()
}
