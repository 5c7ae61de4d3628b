// Package restart decides whether a job starts again after a failure of its own code.
//
// It only computes, on the job's record. A cluster keeps that record in etcd, and a job that
// runs in one process keeps it in memory, so both decide alike.
//
// A failure is either replayed or a strike. It is replayed if a record caused it and may be set aside: see
// [Replay], and package guard for the workers' part. Strikes add up until the job's restart policy ends the job.
package restart

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

const (
	// DefaultAttempts is how many strikes with no checkpoint in between fail a job that has no restart policy.
	DefaultAttempts = 3
	// MaxAttempts is the most that a restart policy may allow.
	MaxAttempts = 1000
)

// Strike counts the last of a job's failures against its policy, which may be nil. It reports whether the job must fail.
func Strike(r *weirpb.JobRecord, policy *weirpb.RestartPolicy, now time.Time) (fails bool) {
	r.Strikes++
	if r.Failures[len(r.Failures)-1].Failure.Kind == weirpb.Failure_FATAL {
		return true
	}
	attempts := uint32(DefaultAttempts)
	if policy != nil {
		attempts = min(policy.Attempts, MaxAttempts)
	}
	within := time.Duration(policy.GetWithinMicros()) * time.Microsecond
	if within == 0 {
		return r.Strikes >= attempts || stuck(r.Failures)
	}
	r.StrikeTimes = slices.DeleteFunc(r.StrikeTimes, func(t *timestamppb.Timestamp) bool { return now.Sub(t.AsTime()) >= within })
	r.StrikeTimes = append(r.StrikeTimes, timestamppb.New(now))
	return len(r.StrikeTimes) >= int(attempts)
}

// stuck reports whether the last two attempts both failed on a data record that they restored from a
// checkpoint. Later checkpoints carry that record along, so more attempts would not help.
func stuck(failures []*weirpb.Incident) bool {
	if len(failures) < 2 {
		return false
	}
	previous, last := failures[len(failures)-2], failures[len(failures)-1]
	return previous.Failure.Restored && last.Failure.Restored && previous.Attempt+1 == last.Attempt
}

// Forgive lets a job start with no failure counted against it.
func Forgive(r *weirpb.JobRecord) {
	r.Strikes, r.StrikeTimes, r.RecordFailures = 0, nil, 0
	r.ForgivenAttempt = r.Attempt
}

// ChangeVersion is [Forgive] for a job whose code is replaced. The other code gets its own try at every suspect.
func ChangeVersion(r *weirpb.JobRecord) {
	Forgive(r)
	r.Suspects = nil
}
