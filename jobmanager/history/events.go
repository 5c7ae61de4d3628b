package history

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/describe"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

const (
	maxEvents    = 80
	maxTextBytes = 200
	// Restarts within repeatTime of a listed one only add to its count.
	repeatTime = time.Minute
)

// events holds a job's latest events, oldest first.
type events []*weirpb.History_Event

// add appends an event. If there are too many, the oldest restart goes first, so that a restart loop does not
// push out the upgrade that caused it.
func (e *events) add(kind weirpb.History_Event_Kind, at time.Time, text string) {
	isRestart := func(event *weirpb.History_Event) bool { return event.Kind == weirpb.History_Event_RESTART }
	event := &weirpb.History_Event{Kind: kind, Time: timestamppb.New(at), Text: describe.FirstLine(text, maxTextBytes)}
	if n := len(*e); n > 0 && isRestart(event) && isRestart((*e)[n-1]) && at.Sub((*e)[n-1].Time.AsTime()) < repeatTime {
		(*e)[n-1].Repeats++
		return
	}
	if len(*e) == maxEvents {
		oldest := max(slices.IndexFunc(*e, isRestart), 0)
		*e = slices.Delete(*e, oldest, oldest+1)
	}
	*e = append(*e, event)
}

func (e *events) addFailure(incident *weirpb.Incident) {
	e.add(weirpb.History_Event_RESTART, incident.Time.AsTime(), fmt.Sprintf("Attempt %d failed: %s", incident.Attempt, incident.Failure.GetMessage()))
}

// recall adds what a record still holds from the time of earlier leaders.
func (e *events) recall(r *weirpb.JobRecord) {
	for _, incident := range r.Failures {
		e.addFailure(incident)
	}
	for _, former := range r.FormerVersions {
		text := "Upgraded"
		if former.Point.Change == "edit" {
			text = edited
		}
		e.add(weirpb.History_Event_UPGRADE, lifecycle.ChangeTime(former.Point), text)
	}
	slices.SortStableFunc(*e, func(a, b *weirpb.History_Event) int { return a.Time.AsTime().Compare(b.Time.AsTime()) })
}

const edited = "Its state was edited"

// compare adds the events that one write to a job's record stands for.
func (e *events) compare(now time.Time, before, after *weirpb.JobRecord) {
	if before.GetRun() != after.Run {
		e.add(weirpb.History_Event_STATE, now, "Submitted")
		return
	}
	if after.FailuresTotal > before.FailuresTotal {
		e.addFailure(after.Failures[len(after.Failures)-1])
	}
	outcome := lifecycle.OutcomeOf(after, before.Operation.GetId())
	oldTrial, trial := before.Operation.GetTrial(), after.Operation.GetTrial()
	begins := oldTrial == nil && trial != nil && !trial.Rescale
	switch was, is := before.Spec.GetParallelism(), after.Spec.GetParallelism(); {
	case begins && trial.BackTo != nil:
		e.add(weirpb.History_Event_UPGRADE, now, fmt.Sprintf("Rolled back to checkpoint %d", trial.BackTo.Barrier.GetCheckpoint()))
	case begins:
		e.add(weirpb.History_Event_UPGRADE, now, fmt.Sprintf("Upgraded to the binary %.6x", after.Spec.GetProgram().GetBinary().GetSha256()))
	case oldTrial != nil && outcome.GetError() != "":
		e.add(weirpb.History_Event_UPGRADE, now, "The change was undone: "+outcome.Error)
	case before.Operation.GetEdit() != nil && outcome != nil && outcome.Error == "":
		e.add(weirpb.History_Event_UPGRADE, now, edited)
	case was != is:
		e.add(weirpb.History_Event_RESCALE, now, fmt.Sprintf("Rescale from %d to %d", was, is))
	}
	switch state := after.State.String(); {
	case after.State != before.State && !lifecycle.Active(after):
		e.add(weirpb.History_Event_STATE, now, state[:1]+strings.ToLower(state[1:]))
	case !lifecycle.Active(before) && lifecycle.Active(after) && !begins:
		e.add(weirpb.History_Event_STATE, now, "Resumed")
	}
}

// since returns copies of the events from a time on.
func (e *events) since(start time.Time) (copies []*weirpb.History_Event) {
	for _, event := range *e {
		if !event.Time.AsTime().Before(start) {
			copies = append(copies, proto.CloneOf(event))
		}
	}
	return copies
}
