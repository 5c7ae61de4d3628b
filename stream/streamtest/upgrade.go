package streamtest

import (
	"fmt"
	"strings"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/stream"
)

// UpgradeOption stands for a flag of `weir upgrade`.
type UpgradeOption func(*plan.Drops)

// DropState is --drop-state: it leaves behind the state named "operator/state".
func DropState(name string) UpgradeOption {
	return func(d *plan.Drops) { d.States = append(d.States, name) }
}

// DropField is --drop-field: it lets the new version lose the stored field named "operator/state/Field".
func DropField(name string) UpgradeOption {
	return func(d *plan.Drops) { d.Fields = append(d.Fields, name) }
}

// Upgrade replaces the job with another version that has the same sources and
// sinks, as `weir upgrade` does. If the state does not fit the new version, it
// returns the refusal and the old one goes on.
func (j *Job) Upgrade(build func(*stream.Job), options ...UpgradeOption) error {
	j.t.Helper()
	var drop plan.Drops
	for _, option := range options {
		option(&drop)
	}
	if j.graph == nil {
		j.compile()
	}
	if j.run.OnTrial() && !j.ended {
		// No step has followed the upgrade before this one, so that version has yet to store the state.
		if err := j.settle(weirpb.Barrier_SETTLED); err != nil {
			return err
		}
	}
	next, built, err := j.compileVersion(build)
	if err == nil {
		err = j.check(next.Plan, drop)
	}
	if err != nil {
		return err
	}
	j.kill()
	j.run.Upgrade(drop)
	j.build, j.graph, j.built = build, next, built
	return nil
}

// check compares the next plan with the last step's checkpoint, whose output is committed.
func (j *Job) check(next *plan.Plan, drop plan.Drops) error {
	comparison := plan.Compare(j.graph.Plan, next, drop)
	if last := j.run.Last(); last != nil {
		snap, err := checkpoint.ReadSnapshot(j.t.Context(), j.storage, last)
		if err != nil {
			return err
		}
		comparison = plan.CompareAll(snap.Stored, next, drop, true)
	}
	var options []string
	for _, row := range comparison.Rows {
		for _, name := range row.Unnamed {
			options = append(options, fmt.Sprintf("streamtest.DropField(%q)", name))
		}
	}
	if len(options) > 0 {
		return fmt.Errorf("%w\nIn a test, --drop-field is an option of Upgrade: %s", comparison.Err(), strings.Join(options, ", "))
	}
	return comparison.Err()
}
