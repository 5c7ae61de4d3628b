package task

import (
	"maps"
	"slices"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

const (
	// A suspect that a replay has not met is cleared after so many checkpoints and so much
	// time. If it does come later, it fails the attempt again, which only costs restarts.
	watchedCheckpoints = 2
	watchedFor         = time.Minute
	// describedPerCheckpoint is how many of the records that a subtask sets aside it describes to the JobManager.
	describedPerCheckpoint = 3
)

// Suspects are the records that an operator failed on in earlier attempts, as one subtask looks out for them.
//
// Equal records have the same hash, so the subtask counts them, and a suspect says which one it is. Checkpoints
// save the counts. So an occurrence means the same record whichever checkpoint a replay starts from.
type Suspects struct {
	place Place
	open  []*weirpb.Suspect
	// cleared is those of open that the latest checkpoint has asked the JobManager to forget.
	cleared []*weirpb.Suspect
	// sightings has a count for the hash of each open suspect.
	sightings map[uint64]uint64

	// dealsByHash is behind [Suspects.DealsByHash].
	dealsByHash bool
	// uncombined is behind [Suspects.ForbidCombining].
	uncombined []string

	// since is when the attempt began, and checkpoints how many the subtask has taken in it.
	since       int64
	checkpoints int
	// The records that were set aside since the last barrier.
	setAsideCount uint64
	setAside      []string
}

func newSuspects(all []*weirpb.Suspect, o *Operator) *Suspects {
	s := &Suspects{place: o.Place, sightings: map[uint64]uint64{}, since: o.Clock.Wall}
	for _, suspect := range all {
		s.dealsByHash = s.dealsByHash || suspect.KeyGroup == nil
		if suspect.Combined {
			s.uncombined = append(s.uncombined, suspect.Operator)
		}
		if suspect.Operator == o.ID && (suspect.KeyGroup == nil || o.Place.Groups().Contains(uint16(suspect.GetKeyGroup()))) {
			s.open, s.sightings[suspect.Hash] = append(s.open, suspect), 0
		}
	}
	return s
}

// Any reports whether there is a suspect to look out for. The answer changes only at a checkpoint.
func (s *Suspects) Any() bool { return len(s.open) > 0 }

// DealsByHash reports whether a Rebalance must choose a record's subtask by its hash, because some operator of the job
// has a suspect with no key. Such a suspect is counted within one subtask. If a replay dealt the record to
// another, the first would go on looking out for it, and take an equal record that does no harm in its place.
func (s *Suspects) DealsByHash() bool { return s.dealsByHash }

// ForbidCombining reports whether an operator, which may be another than this one, has failed on
// combined records, and so must get single ones. The answer holds for the whole attempt.
func (s *Suspects) ForbidCombining(operator string) bool {
	return slices.Contains(s.uncombined, operator)
}

// AnyIn reports whether a suspect has a key in the group.
func (s *Suspects) AnyIn(group uint16) bool {
	return slices.ContainsFunc(s.open, func(suspect *weirpb.Suspect) bool { return suspect.GetKeyGroup() == uint32(group) })
}

// Sight counts a record, and returns its occurrence and the suspects that it is. It returns zero if no suspect has that hash.
func (s *Suspects) Sight(hash uint64) (occurrence uint64, matches []*weirpb.Suspect) {
	seen, suspected := s.sightings[hash]
	if !suspected {
		return 0, nil
	}
	s.sightings[hash] = seen + 1
	for _, suspect := range s.open {
		if suspect.Hash == hash && suspect.Occurrence == seen+1 && s.holdsHere(suspect) {
			matches = append(matches, suspect)
		}
	}
	return seen + 1, matches
}

func (s *Suspects) holdsHere(suspect *weirpb.Suspect) bool {
	return suspect.Parallelism == 0 || int(suspect.Parallelism) == s.place.Parallelism && int(suspect.Subtask) == s.place.Index
}

// NoteSetAside counts a record that was set aside, for the job's status.
func (s *Suspects) NoteSetAside(describe func() string) {
	s.setAsideCount++
	if len(s.setAside) < describedPerCheckpoint {
		s.setAside = append(s.setAside, describe())
	}
}

// restore takes the subtask's own counts. After a rescale it takes the highest, since only a key's owner has counted its records.
func (s *Suspects) restore(subtasks []*weirpb.OperatorSnapshot) {
	if len(subtasks) == s.place.Parallelism {
		subtasks = subtasks[s.place.Index:][:1]
	}
	for hash := range s.sightings {
		for _, saved := range subtasks {
			s.sightings[hash] = max(s.sightings[hash], saved.GetSightings()[hash])
		}
	}
}

// save adds the counts to a checkpoint, and tells the JobManager what it may forget once that is recorded.
func (s *Suspects) save(saved *weirpb.OperatorSnapshot, ack *weirpb.Ack, now int64) {
	// The checkpoint before this one is complete, so no later attempt will be told of the suspects that it cleared.
	s.open = slices.DeleteFunc(s.open, func(suspect *weirpb.Suspect) bool { return slices.Contains(s.cleared, suspect) })
	maps.DeleteFunc(s.sightings, func(hash, _ uint64) bool {
		return !slices.ContainsFunc(s.open, func(suspect *weirpb.Suspect) bool { return suspect.Hash == hash })
	})
	saved.Sightings = maps.Clone(s.sightings)

	s.checkpoints++
	watched := func(periods int) bool {
		return s.checkpoints >= periods*watchedCheckpoints && now-s.since >= int64(periods)*watchedFor.Microseconds()
	}
	expired := watched(1)
	// This subtask cannot see the suspects of others, so it waits until all of them have surely expired.
	s.dealsByHash = s.dealsByHash && !watched(2)
	s.cleared = nil
	for _, suspect := range s.open {
		passed := suspect.Occurrence > 0 && s.holdsHere(suspect) && s.sightings[suspect.Hash] >= suspect.Occurrence
		rescaled := suspect.Parallelism != 0 && int(suspect.Parallelism) != s.place.Parallelism
		if expired || passed || rescaled {
			s.cleared = append(s.cleared, suspect)
		}
	}
	ack.Cleared = append(ack.Cleared, s.cleared...)
	ack.SetAsideCount, ack.SetAside = ack.SetAsideCount+s.setAsideCount, append(ack.SetAside, s.setAside...)
	s.setAsideCount, s.setAside = 0, nil
}
