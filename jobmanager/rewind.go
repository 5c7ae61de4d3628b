package jobmanager

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/internal/plan"
)

// checkRewind refuses a rewind that the job's binary would ignore.
func checkRewind(spec *weirpb.JobSpec) error {
	if spec.RewindTime == nil {
		return nil
	}
	operators := plan.Compile(spec.Plan).Operators
	// Since the release that added rewinds, each source with event time describes it in the plan.
	described := slices.ContainsFunc(operators, func(o *plan.Operator) bool { return o.EventTime != nil })
	if slices.ContainsFunc(operators, (*plan.Operator).Timed) && !described {
		return errors.New("the job was built with a release of Weir that has no --rewind-time: build it with this one")
	}
	return nil
}

// describeRewind says what a spec's rewind does to each operator of a snapshot, which may be nil.
func describeRewind(snap *checkpoint.Snapshot, spec *weirpb.JobSpec) (sentences []string) {
	if spec.RewindTime == nil {
		return nil
	}
	to := spec.RewindTime.AsTime()
	for _, next := range plan.Compile(spec.Plan).Operators {
		stored, subtasks := snap.Operator(next.Id)
		watermark := int64(math.MinInt64)
		for _, saved := range subtasks {
			for _, mark := range saved.GetKeyed().GetWatermarks() {
				watermark = max(watermark, mark.Micros)
			}
		}
		if watermark > to.UnixMicro() && plan.UsesEventTime(stored) {
			sentences = append(sentences, rewindOf(stored, watermark, to))
		}
	}
	if sentences == nil {
		return []string{"No watermark of the last checkpoint is later than " + instant(to) + "."}
	}
	return sentences
}

func rewindOf(operator *weirpb.Operator, watermark int64, to time.Time) string {
	from, stretch := "the end of time", "after "+instant(to)
	if watermark != math.MaxInt64 {
		from = instant(time.UnixMicro(watermark))
		stretch += " and by " + from
	}
	text := fmt.Sprintf("Event time in %q goes back from %s to %s.", operator.Id, from, instant(to))
	for _, s := range operator.States {
		switch {
		case operator.Kind == "IntervalJoin":
			return text + " The records that it has let go find no more matches."
		case s.Settings != "" && operator.Kind != "Top" && operator.Kind != "Match":
			return fmt.Sprintf("%s Its %s that end %s may fire again, with only the records that come from now on.", text, s.Settings, stretch)
		}
	}
	return fmt.Sprintf("%s Timers that are set again for times %s fire again. What has expired stays gone.", text, stretch)
}

func instant(t time.Time) string { return t.UTC().Format(time.RFC3339) }
