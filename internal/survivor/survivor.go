// Package survivor keeps what the next leader must know of a worker, so that the worker can outlive the leader
// that deployed it. Such a worker is a survivor. The package only computes, so the TaskManager and the
// simulation share it.
package survivor

import (
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
)

// FirstID is the lowest id that a TaskManager gives to a survivor. The ids that a leader gives are all lower.
const FirstID = 1 << 63

// Notes follow one worker: its TaskManager shows them every command to it and every report about it.
// The zero value is for a worker that has just been started.
type Notes struct {
	known weirpb.Survivor
	// leaderless is set from the end of a control stream until a leader adopts the worker.
	leaderless bool
	// suspended is what the worker was last told by [Notes.Restrain].
	suspended bool
	// asked says that the worker has asked for a checkpoint since its last trigger.
	asked bool
}

// Command notes a leader's command, and reports whether the worker needs it. A new leader repeats the latest
// trigger and the latest complete checkpoint to all workers, though a worker must get each only once.
func (n *Notes) Command(command *weirpb.Command) (needed bool) {
	s := &n.known
	switch c := command.Command.(type) {
	case *weirpb.Command_Deploy:
		s.Job, s.Run, s.Attempt, s.Storage = c.Deploy.Job, c.Deploy.Run, c.Deploy.Attempt, c.Deploy.Storage
	case *weirpb.Command_Trigger:
		if c.Trigger.Checkpoint <= s.Trigger.GetCheckpoint() {
			return false
		}
		s.Trigger, n.asked = c.Trigger, false
	case *weirpb.Command_Complete:
		if c.Complete <= s.Complete {
			return false
		}
		s.Complete = c.Complete
	}
	return true
}

// Report notes a report about the worker.
func (n *Notes) Report(report *weirpb.Report) {
	n.asked = n.asked || report.GetEvent().GetOutputWaits() != nil
	Update(&n.known, report)
}

// AwaitsCheckpoint reports whether the worker has asked for a checkpoint, and has had no trigger since. A worker
// asks only once, so its TaskManager must repeat the request to the leader that adopts it.
func (n *Notes) AwaitsCheckpoint() bool { return n.asked }

// Deployed reports whether the worker has had its Deploy. No other worker is worth keeping for the next leader.
func (n *Notes) Deployed() bool { return n.known.Attempt != 0 }

// Gone reports whether the worker has exited, or has been ended by its TaskManager.
func (n *Notes) Gone() bool { return Gone(&n.known) }

// UsesServedStorage reports whether the worker uploads its checkpoints to the JobManager that started it.
func (n *Notes) UsesServedStorage() bool { return n.known.Storage.GetUrl() == "" }

// SetLeaderless notes that the worker has lost its leader, or that a leader has adopted it.
func (n *Notes) SetLeaderless(leaderless bool) { n.leaderless = leaderless }

// End notes why the TaskManager ends the worker. The exit that follows is then not taken for a crash.
func (n *Notes) End(reason string) {
	if !n.Gone() {
		n.known.Ended = reason
	}
}

// Restrain keeps a full stage from growing while there is no leader to pause the job's sources. Call it after
// each report and each change of leader. It returns a command to send to the worker, if any. A suspended worker
// takes no input, so backpressure stops the sources of the other workers too. A worker that cannot be suspended
// must be ended instead.
func (n *Notes) Restrain() (command *weirpb.Command, mustEnd bool) {
	suspend := n.leaderless && n.known.StageFull
	switch {
	case suspend == n.suspended || n.Gone():
		return nil, false
	case !n.known.Ready.GetCanSuspend():
		return nil, true
	}
	n.suspended = suspend
	return &weirpb.Command{Command: &weirpb.Command_Suspend{Suspend: suspend}}, false
}

// Survivor returns the worker's description for the next leader.
func (n *Notes) Survivor() *weirpb.Survivor {
	s := proto.CloneOf(&n.known)
	for _, ack := range s.Acks {
		// These can be large, and the leader can do without them.
		ack.Needs, ack.Outline = nil, nil
	}
	return s
}

// Gone reports whether a survivor has exited, or has been ended by its TaskManager. No more reports follow then.
func Gone(s *weirpb.Survivor) bool { return s.Exited != nil || s.Ended != "" }

// Update adds what a report says to the description of a worker.
func Update(s *weirpb.Survivor, report *weirpb.Report) {
	if Gone(s) {
		return
	}
	switch r := report.Report.(type) {
	case *weirpb.Report_Started:
		s.Pid = r.Started.Pid
	case *weirpb.Report_Exited:
		s.Exited = r.Exited
	case *weirpb.Report_Event:
		addEvent(s, r.Event)
	}
}

func addEvent(s *weirpb.Survivor, event *weirpb.Event) {
	switch e := event.Event.(type) {
	case *weirpb.Event_Ready:
		s.Ready = proto.CloneOf(e.Ready)
		s.Ready.Plan = nil
	case *weirpb.Event_Running:
		s.Running = true
	case *weirpb.Event_Committed:
		s.Committed = new(max(s.GetCommitted(), e.Committed))
	case *weirpb.Event_Drained:
		s.Drained = true
	case *weirpb.Event_StageFull:
		s.StageFull = e.StageFull
	case *weirpb.Event_Failure:
		s.Failure = e.Failure
	case *weirpb.Event_Ack:
		if len(s.Acks) > 0 && s.Acks[0].Checkpoint != e.Ack.Checkpoint {
			s.Acks = nil
		}
		s.Acks = append(s.Acks, e.Ack)
	}
}
