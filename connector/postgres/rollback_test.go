//go:build connectors

package postgres_test

import (
	"slices"
	"testing"

	"github.com/weirstream/weir/e2e/cluster"
)

func TestARollbackWritesTheStretchOnceMore(t *testing.T) {
	t.Parallel()
	b := startBank(t, server)
	before := len(b.entries)
	b.Must("upgrade", "balances", cluster.Binary(t, "e2e/jobs/balances"), "--parallelism", "2")
	b.send()
	b.expectExact()
	want := slices.Concat(b.entries[:before], slices.Repeat(b.entries[before:], 2))

	b.Must("rollback", "balances", "--yes")
	upgraded := len(b.entries)
	b.send()
	want = append(want, b.entries[upgraded:]...)
	cluster.Eventually(t, "the replay", func() bool { return b.db.Int("select count(*) from entries") >= len(want) })
	b.Must("stop", "balances")
	if got := b.db.Lines("select * from entries"); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("there are %d entries, which are not the %d that are due", len(got), len(want))
	}
}
