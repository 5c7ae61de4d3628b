package restart

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

const (
	// maxReplays limits the replays with no checkpoint in between. A record mostly takes two.
	maxReplays = 200
	// A job's record keeps this many of its latest suspects, and of the data records that it has set aside.
	keptSuspects = maxReplays
	keptSetAside = 10
)

// Replay moves a failure's suspect, if it has one, to the job's record. It reports whether the job should restart at
// once to set that suspect aside, with no strike. Past the limit on replays, it makes the failure fatal instead.
func Replay(r *weirpb.JobRecord, failure *weirpb.Failure) bool {
	suspect := failure.Suspect
	failure.Suspect = nil
	if suspect == nil || contains(r.Suspects, suspect) {
		return false // The next attempt would know no more than this one did.
	}
	r.Suspects = slices.DeleteFunc(r.Suspects, func(s *weirpb.Suspect) bool { return sameRecord(s, suspect) && s.Occurrence == 0 })
	r.Suspects = latest(append(r.Suspects, suspect), keptSuspects)
	if !failure.HasStream && !slices.Contains(r.Skip, suspect.Position) {
		return false
	}
	if r.Replays >= maxReplays {
		failure.Kind, failure.Skip = weirpb.Failure_FATAL, ""
		failure.Message += fmt.Sprintf("\nThe job has restarted %d times to set records aside, with no checkpoint in between. "+
			"Either its code is wrong, or the record differs on every replay and so cannot be found again.", maxReplays)
		return false
	}
	r.Replays++
	return true
}

// Checkpointed takes in the acknowledgements of a checkpoint. It must be part of the write that records the
// checkpoint: only from then on will no attempt meet the cleared suspects again.
func Checkpointed(r *weirpb.JobRecord, acks []*weirpb.Ack, now time.Time) {
	r.Strikes, r.Replays = 0, 0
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
