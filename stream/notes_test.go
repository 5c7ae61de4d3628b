package stream_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/stream"
)

// noting is a job whose sink notes each record, and shows the notes that it starts with.
func noting(restored *[]int) func(*stream.Job) {
	return copyTo(closedTopic(1, 7), func(s *stream.Subtask) func(int) error {
		notes := stream.NewNotes[int](s, "seen")
		s.OnOpen(func(context.Context) error {
			*restored = notes.Items
			return nil
		})
		return func(n int) error {
			notes.Items = append(notes.Items, n)
			return nil
		}
	})
}

func TestNotesAreRestoredEvenAfterTheEnd(t *testing.T) {
	r := newRig(t, time.Hour)
	var restored []int
	for range 2 {
		r.start(1, noting(&restored))
		r.finish()
	}
	if !slices.Equal(restored, []int{7}) {
		t.Errorf("got %v", restored)
	}
}

func TestAnUpgradeMayRemoveNotesUnasked(t *testing.T) {
	with, without := compile(t, noting(nil)), compile(t, copyTo(closedTopic(1, 7), discard[int]))
	if err := plan.Compare(with.Plan, without.Plan, plan.Drops{}).Err(); err != nil {
		t.Error(err)
	}
}
