package checkpoint

import (
	"context"
	"fmt"
	"slices"
	"strings"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/internal/plan"
)

// AnyFollowers is what the name of every set of followers starts with.
//
// Followers store their own copy of a job's state before they belong to an attempt. They put each file under the
// checkpoint that it is a copy of, in a folder that has their name.
const AnyFollowers = "followers-"

// FollowersName returns the name of a set of followers, from its leader's term and a number that is new in that term.
func FollowersName(term, number uint64) string {
	return fmt.Sprintf("%s%d-%d/", AnyFollowers, term, number)
}

// WrittenBy reports whether an object belongs to the followers of that name, which may be [AnyFollowers] or empty.
func WrittenBy(followers, object string) bool {
	_, rest, _ := strings.Cut(object, "/")
	return followers != "" && strings.HasPrefix(rest, followers)
}

// GuardDeletions returns a cluster's storage as workers may use it. They may delete only the files of followers, since
// each save of a follower deletes what is left over from the one before. No checkpoint needs those files: an attempt
// builds only on a follower's last save.
func GuardDeletions(cluster storage.Storage) storage.Storage { return deletionGuard{cluster} }

type deletionGuard struct{ storage.Storage }

func (g deletionGuard) Delete(ctx context.Context, name string) error {
	_, inJob, _ := strings.Cut(name, "/")
	_, inRun, _ := strings.Cut(inJob, "/")
	if _, inCheckpoint := IDOf(inRun); !inCheckpoint || !WrittenBy(AnyFollowers, inRun) {
		return fmt.Errorf("only the JobManager may delete %s from checkpoint storage", name)
	}
	return g.Storage.Delete(ctx, name)
}

// Keyed is some of one operator's keyed state in a checkpoint.
type Keyed struct {
	Barrier *weirpb.Barrier
	// Operator is as it was stored, or nil if the checkpoint has no such operator.
	Operator  *weirpb.Operator
	Snapshots []*weirpb.KeyedSnapshot
}

// ReadKeyed returns the keyed state of those subtasks of an operator that have any of the groups, in one try.
// It reads no other parts.
func ReadKeyed(ctx context.Context, s storage.Storage, manifest *weirpb.File, id string, groups keygroup.Range) (Keyed, error) {
	m, err := ReadManifest(ctx, s, manifest)
	if err != nil {
		return Keyed{}, err
	}
	operator, parallelism := plan.Compile(m.Plan).Operator(id), int(m.Parallelism)
	if operator == nil {
		return Keyed{Barrier: m.Barrier}, nil
	}
	// A checkpoint lists its parts in order of task, and then of subtask.
	first := operator.Chain.Number * parallelism
	if first+parallelism > len(m.Parts) {
		return Keyed{}, &DamageError{manifest.Name, fmt.Sprintf("lacks the parts of operator %q", id)}
	}
	keyed := Keyed{Barrier: m.Barrier, Operator: operator.Operator}
	for subtask, f := range m.Parts[first : first+parallelism] {
		if !keygroup.RangeOf(subtask, parallelism).Overlaps(groups) {
			continue
		}
		part := &weirpb.Part{}
		if err := readMessage(ctx, s, f, partMagic, part); err != nil {
			return Keyed{}, err
		}
		i := slices.IndexFunc(part.Operators, func(saved *weirpb.OperatorSnapshot) bool { return saved.Operator == id })
		if i < 0 || int(part.Subtask) != subtask {
			return Keyed{}, &DamageError{f.Name, "is out of its place in the manifest"}
		}
		if saved := part.Operators[i].Keyed; saved != nil {
			keyed.Snapshots = append(keyed.Snapshots, saved)
		}
	}
	return keyed, nil
}
