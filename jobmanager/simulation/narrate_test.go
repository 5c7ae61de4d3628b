package simulation

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

func messageOf(err error) string { return status.Convert(err).Message() }

// firstTerm matches the end of the name of a manifest that the first leader wrote. Transcripts leave that term out.
var firstTerm = regexp.MustCompile(`/manifest-1\b`)

// narrate logs an effect, unless it is routine.
func (l *leader) narrate(effect lifecycle.Effect) {
	var line string
	switch e := effect.(type) {
	case lifecycle.Send:
		if order := describeOrder(e.Order); order != "" {
			line = l.stream(e.Session).taskmanager.id + " <- " + order
		}
	case lifecycle.HangUp:
		line = l.stream(e.Session).taskmanager.id + " " + e.Reason
	case lifecycle.Write:
		line = "etcd <- " + e.Name + ": " + describeChange(l.cluster.Record(e.Name), e.Record)
	case lifecycle.Chore:
		line = "storage <- " + describeWork(e.Work)
	}
	if line != "" && l.term != l.w.fence.Term {
		line = fmt.Sprintf("(deposed leader %d) %s", l.term, line)
	}
	if line != "" {
		l.w.log(firstTerm.ReplaceAllString(line, "/manifest"))
	}
}

func describeOrder(order *weirpb.Order) string {
	switch o := order.Order.(type) {
	case *weirpb.Order_Start:
		return fmt.Sprintf("start %s version %s, %d of %d subtasks there", o.Start.Job, strings.Join(o.Start.Args, " "), o.Start.Subtasks, o.Start.HostSubtasks)
	case *weirpb.Order_Stop:
		return "stop worker"
	case *weirpb.Order_Adopt:
		return "adopt worker"
	case *weirpb.Order_Released:
		return "released"
	}
	switch c := order.GetCommand().GetCommand().(type) {
	case *weirpb.Command_Deploy:
		line := fmt.Sprint("deploy attempt ", c.Deploy.Attempt)
		if from := c.Deploy.Restore; from != nil {
			line += " from " + from.Manifest.Name
		}
		if c.Deploy.Restore.GetCommitted() {
			line += " (committed)"
		}
		if len(c.Deploy.Skip) > 0 {
			line += fmt.Sprint(" skipping ", c.Deploy.Skip)
		}
		return line
	case *weirpb.Command_Follow:
		return "follow from " + c.Follow.Expected.Restore.Manifest.Name
	case *weirpb.Command_FollowNext:
		return "follow " + c.FollowNext.Name
	case *weirpb.Command_Trigger:
		return fmt.Sprint("barrier ", c.Trigger.Checkpoint, " ", c.Trigger.Kind)
	case *weirpb.Command_Complete:
		return fmt.Sprint("complete ", c.Complete)
	case *weirpb.Command_Lost:
		return fmt.Sprint("lost ", c.Lost.Names)
	case *weirpb.Command_Pause:
		return fmt.Sprint("pause ", c.Pause)
	}
	return ""
}

func describeWork(work lifecycle.Work) string {
	switch t := work.(type) {
	case lifecycle.Store:
		return "write " + t.Name
	case lifecycle.Mark:
		return "mark " + t.Manifest.Name
	case lifecycle.Collect:
		var keep []string
		for _, manifest := range t.Keep {
			keep = append(keep, path.Dir(manifest.Name))
		}
		if t.Followers != "" && t.Followers != checkpoint.AnyFollowers {
			keep = append(keep, "followers")
		}
		return fmt.Sprint("collect below ", t.Floor, " except ", keep)
	case lifecycle.Export:
		return "export " + t.Manifest.Name
	case lifecycle.ExportScheduled:
		return "export " + t.Manifest.Name + " to " + path.Base(t.To.Folder)
	case lifecycle.Discard:
		return "discard " + path.Base(t.Folder)
	case lifecycle.Edit:
		return fmt.Sprint("edit ", t.From.Manifest.Name, " into checkpoint ", t.ID, ", committed: ", t.From.Committed)
	case lifecycle.Vet:
		return fmt.Sprint("vet ", t.From.Manifest.Name, ", committed: ", t.From.Committed)
	case lifecycle.Purge:
		return fmt.Sprint("purge ", t.Runs)
	}
	return "audit"
}

func describeChange(before, after *weirpb.JobRecord) string {
	if after == nil {
		return "forgotten"
	}
	var changes []string
	note := func(changed bool, words ...any) {
		if changed {
			changes = append(changes, strings.TrimSpace(fmt.Sprintln(words...)))
		}
	}
	if before.GetRun() != after.Run {
		return after.State.String()
	}
	if after.FailuresTotal > before.FailuresTotal {
		note(true, fmt.Sprintf("failure %q (strikes: %d)", after.Failures[len(after.Failures)-1].Failure.Message, after.Strikes))
	}
	note(after.Attempt > before.Attempt, "attempt", after.Attempt, "on", after.Placement)
	note(after.CheckpointsCompleted > before.CheckpointsCompleted, "checkpoint", newest(after).GetBarrier().GetCheckpoint())
	note(after.Spec.Standby != before.Spec.Standby, "standby", after.Spec.Standby)
	note(after.Spec.Parallelism != before.Spec.Parallelism, "parallelism", after.Spec.Parallelism)
	note(after.Spec.Program.Args[0] != before.Spec.Program.Args[0], "version", after.Spec.Program.Args[0])
	was, is := before.Operation, after.Operation
	note(was == nil && is != nil, is.GetId(), "begins")
	note(was.GetSavepoint().GetPinned() == nil && is.GetSavepoint().GetPinned() != nil, "pinned")
	note(!was.GetUpgrade().GetOverdue() && is.GetUpgrade().GetOverdue(), "overdue")
	note(was.GetTrial() == nil && is.GetTrial() != nil, "on trial")
	if outcome := lifecycle.OutcomeOf(after, was.GetId()); outcome != nil {
		note(outcome.Error == "", outcome.Id, "succeeds")
		note(outcome.Error != "", outcome.Id, fmt.Sprintf("fails: %q", outcome.Error))
	}
	note(after.State != before.State, after.State)
	note(!slices.Equal(after.ObsoleteRuns, before.ObsoleteRuns), "obsolete runs", after.ObsoleteRuns)
	note(len(after.FormerVersions) < len(before.FormerVersions), "former versions left:", len(after.FormerVersions))
	if s := after.Schedule; !proto.Equal(s, before.Schedule) {
		note(true, fmt.Sprintf("scheduled savepoints: %d kept, %d doomed", len(s.GetKept()), len(s.GetDoomed())))
		note(s.GetPinned() != nil, "one under way")
	}
	note(after.Deleting, "deleting")
	return strings.Join(changes, ", ")
}

func describeStatus(s *weirpb.JobStatus) string {
	line := fmt.Sprintf("%s is %v: attempt %d, parallelism %d on %v, %d checkpoints", s.Name, s.State, s.Attempt, s.Parallelism, s.Taskmanagers, s.CheckpointsCompleted)
	add := func(present bool, text string) {
		if present {
			line += "; " + text
		}
	}
	add(s.WaitingFor != "", "waits for "+s.WaitingFor)
	add(s.Degraded, "degraded")
	add(s.Operation != "", s.Operation)
	add(s.OperationWait.GetLeft() != nil, fmt.Sprintf("waits %v more for %s", s.OperationWait.GetLeft().AsDuration().Round(1e9), s.OperationWait.GetWhat()))
	add(s.Followers != nil, "followers "+describeFollowers(s.Followers))
	add(s.Standby != nil, "standby "+describeFollowers(s.Standby))
	add(s.StoppedFirst != nil, "stopped first: "+s.StoppedFirst.GetFailure().GetMessage())
	add(s.InFlight != nil, fmt.Sprintf("checkpoint %d lacks %d parts", s.InFlight.GetBarrier().GetCheckpoint(), len(s.InFlight.GetMissing())))
	add(s.UncommittedSince != nil, fmt.Sprint("uncommitted for ", s.Now.AsTime().Sub(s.UncommittedSince.AsTime()).Round(1e9)))
	return line
}
