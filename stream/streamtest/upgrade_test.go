package streamtest_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/stream/streamtest"
)

type (
	inCents   struct{ Count, Cents int }
	inTotal   struct{ Count, Total int }
	countOnly struct{ Count int }
)

// keeping is an operator that changes a value of type T with each word, and emits it.
func keeping[T any](change func(*T), options ...stream.StateOption) func(*stream.Job) {
	return byWord(func(s *stream.Scope[string], emit func(string)) func(string) error {
		account := stream.NewValue[T](s, "account", options...)
		return func(string) error {
			value, _ := account.Get()
			change(&value)
			account.Set(value)
			emit(fmt.Sprint(value))
			return nil
		}
	})
}

var (
	withCents = keeping(func(a *inCents) { a.Count, a.Cents = a.Count+1, a.Cents+5 })
	withTotal = keeping(func(a *inTotal) { a.Count, a.Total = a.Count+1, a.Total+5 })
)

func mustUpgrade(t *testing.T, job *streamtest.Job, build func(*stream.Job), options ...streamtest.UpgradeOption) {
	t.Helper()
	if err := job.Upgrade(build, options...); err != nil {
		t.Fatal(err)
	}
}

func TestUpgradeLosesAFieldOnlyByName(t *testing.T) {
	viaFunction := keeping(func(*int) {}, stream.MigrateFrom(func(old countOnly) (int, error) { return old.Count, nil }))
	streamtest.RunWithCrashes(t, withCents, func(job *streamtest.Job) {
		in, out := ends(job)
		in.Send("a")
		for _, next := range []func(*stream.Job){withTotal, viaFunction} {
			if err := job.Upgrade(next); err == nil || !strings.Contains(err.Error(), `streamtest.DropField("op/account/Cents")`) {
				t.Fatalf("an upgrade that loses a field gave %v", err)
			}
		}
		in.Send("a")
		mustUpgrade(t, job, withTotal, streamtest.DropField("op/account/Cents"))
		in.Send("a")
		out.Expect("{1 5}", "{2 10}", "{3 5}")
	})
}

func TestUpgradesFollowEachOtherWithNoStepBetween(t *testing.T) {
	streamtest.RunWithCrashes(t, withCents, func(job *streamtest.Job) {
		in, out := ends(job)
		in.Send("a")
		mustUpgrade(t, job, withTotal, streamtest.DropField("op/account/Cents"))
		mustUpgrade(t, job, withCents, streamtest.DropField("op/account/Total"))
		in.Send("a")
		mustUpgrade(t, job, withTotal, streamtest.DropState("op/account"))
		in.Send("a")
		out.Expect("{1 5}", "{2 5}", "{1 5}")
	})
}

func committing[C comparable](t *testing.T, data C) func(*stream.Job) {
	return byWord(func(s *stream.Scope[string], _ func(string)) func(string) error {
		commits := stream.NewCommits(s, func(_ context.Context, got C) error {
			if got != data {
				t.Errorf("%+v is committed in place of %+v", got, data)
			}
			return nil
		})
		s.OnCheckpoint(func(c stream.Checkpoint) error { return commits.Add(c, data) })
		return func(string) error { return nil }
	})
}

func TestTheOldVersionFinishesItsOwnCommits(t *testing.T) {
	streamtest.RunWithCrashes(t, committing(t, inCents{1, 5}), func(job *streamtest.Job) {
		in, _ := ends(job)
		in.Send("a")
		mustUpgrade(t, job, committing(t, inTotal{1, 5}))
		in.Send("a")
	})
}
