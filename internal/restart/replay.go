package restart

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

// A record mostly takes two failures to be set aside. One that differs on every replay is never found again, and if it
// comes late in each attempt, checkpoints complete although the job never gets past it. So a checkpoint alone forgives
// no failure on a record. The job must also have got past a suspect, or have run for a while.
const (
	maxRecordFailures = 200
	// forgivenPerSuspect leaves room for the failures that a crash or a rescale adds.
	forgivenPerSuspect = 4
	calmPeriod         = 15 * time.Minute
)

// A job's record keeps this many of its latest suspects, and of the data records that it has set aside.
const (
	keptSuspects = maxRecordFailures
	keptSetAside = 10
)

// Replay moves a failure's suspect, if it has one, to the job's record. It reports whether the job should restart at
// once to set that suspect aside, with no strike. Past the limit on failures on records, it makes the failure fatal instead.
func Replay(r *weirpb.JobRecord, failure *weirpb.Failure) bool {
	suspect := failure.Suspect
	failure.Suspect = nil
	if failure.Kind != weirpb.Failure_JOB || suspect == nil && failure.Skip == "" {
		return false
	}
	if r.RecordFailures >= maxRecordFailures {
		failure.Kind, failure.Skip = weirpb.Failure_FATAL, ""
		failure.Message += fmt.Sprintf("\nThe job has failed on records %d times without getting past them. Either its code is wrong, or the "+
			"record differs on every replay, as when it holds the time or a random id, and so cannot be found again. "+
			"Mend the code, and `weir upgrade` the job.", maxRecordFailures)
		return false
	}
	r.RecordFailures, r.CalmSince = r.RecordFailures+1, nil
	if suspect == nil || contains(r.Suspects, suspect) {
		return false // The next attempt would know no more than this one did.
	}
	r.Suspects = slices.DeleteFunc(r.Suspects, func(s *weirpb.Suspect) bool { return sameRecord(s, suspect) && s.Occurrence == 0 })
	r.Suspects = latest(append(r.Suspects, suspect), keptSuspects)
	return suspect.Combined || failure.HasStream || slices.Contains(r.Skip, suspect.Position)
}

// Checkpointed takes in the acknowledgements of a checkpoint. It must be part of the write that records the
// checkpoint: only from then on will no attempt meet the cleared suspects again.
func Checkpointed(r *weirpb.JobRecord, acks []*weirpb.Ack, now time.Time) {
	r.Strikes = 0
	forgiveRecordFailures(r, acks, now)
	for _, ack := range acks {
		r.Suspects = slices.DeleteFunc(r.Suspects, func(s *weirpb.Suspect) bool {
			// A replay may have brought the record to another subtask than the one that failed on it.
			movedOn := func(cleared *weirpb.Suspect) bool { return sameRecord(s, cleared) && s.Subtask != cleared.Subtask }
			return contains(ack.Cleared, s) || slices.ContainsFunc(ack.Cleared, movedOn)
		})
		r.SetAsideTotal += ack.SetAsideCount
		for _, description := range ack.SetAside {
			r.SetAside = latest(append(r.SetAside, &weirpb.SetAside{Time: timestamppb.New(now), Description: description}), keptSetAside)
		}
	}
}

func forgiveRecordFailures(r *weirpb.JobRecord, acks []*weirpb.Ack, now time.Time) {
	for _, s := range r.Suspects {
		if s.Occurrence > 0 && slices.ContainsFunc(acks, func(ack *weirpb.Ack) bool { return contains(ack.Cleared, s) }) {
			r.RecordFailures -= min(r.RecordFailures, forgivenPerSuspect)
		}
	}
	switch {
	case r.RecordFailures == 0 || r.CalmSince != nil && now.Sub(r.CalmSince.AsTime()) >= calmPeriod:
		r.RecordFailures, r.CalmSince = 0, nil
	case r.CalmSince == nil:
		r.CalmSince = timestamppb.New(now)
	}
}

// CheckSkip refuses a position that none of the job's latest failures gave, unless the job skips it already.
func CheckSkip(r *weirpb.JobRecord, positions []string) error {
	for _, position := range positions {
		gave := func(i *weirpb.Incident) bool { return i.Failure.GetSkip() == position }
		if position == "" || !slices.Contains(r.Skip, position) && !slices.ContainsFunc(r.Failures, gave) {
			return fmt.Errorf("no recent failure of the job gave the position %.200q", position)
		}
	}
	return nil
}

func sameRecord(a, b *weirpb.Suspect) bool { return a.Operator == b.Operator && a.Hash == b.Hash }

// contains leaves the reasons out of the comparison, since an error's text may change from one attempt to the next.
func contains(suspects []*weirpb.Suspect, wanted *weirpb.Suspect) bool {
	return slices.ContainsFunc(suspects, func(s *weirpb.Suspect) bool {
		if !sameRecord(s, wanted) {
			return false
		}
		s = proto.CloneOf(s)
		s.Reason = wanted.Reason
		return proto.Equal(s, wanted)
	})
}

func latest[T any](items []T, limit int) []T { return items[max(0, len(items)-limit):] }
