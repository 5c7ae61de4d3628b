package snapshot

import (
	"context"
	"math"
	"slices"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/plan"
)

// Summary describes a snapshot and its states.
type Summary struct {
	Job         string    `json:"job"`
	Checkpoint  uint64    `json:"checkpoint"`
	Taken       time.Time `json:"taken"`
	Parallelism uint32    `json:"parallelism"`
	// StoredBytes is the size of all its files.
	StoredBytes int64 `json:"stored_bytes"`
	// Commits counts the batches of output that were not known to be committed.
	Commits int `json:"commits"`
	// InFlight counts the records that the barrier overtook.
	InFlight int            `json:"in_flight"`
	States   []StateSummary `json:"states"`
}

// Checkpoint returns the number of the checkpoint that the snapshot was made from, and when that was taken.
func (r *Reader) Checkpoint() (id uint64, taken time.Time) {
	return r.snap.Manifest.GetBarrier().GetCheckpoint(), r.snap.Manifest.Taken.AsTime()
}

// StateSummary describes one state. Its types are spelled much as in Go.
type StateSummary struct {
	// State is "operator/state".
	State  string `json:"state"`
	Kind   string `json:"kind"`
	Key    string `json:"key_type,omitempty"`
	MapKey string `json:"map_key_type,omitempty"`
	Value  string `json:"value_type,omitempty"`
	TTL    string `json:"ttl,omitempty"`
	// Watermark is the least among the subtasks of a keyed operator with event time.
	Watermark string `json:"watermark,omitempty"`
	Size
}

// Summarize describes the snapshot. It reads all of the state, to measure it.
func (r *Reader) Summarize(ctx context.Context) (Summary, error) {
	m := r.snap.Manifest
	s := Summary{Job: m.Job, Parallelism: m.Parallelism, States: []StateSummary{}}
	s.Checkpoint, s.Taken = r.Checkpoint()
	for _, f := range slices.Concat(dataFiles(r.snap), m.Parts, []*weirpb.File{r.manifest}) {
		s.StoredBytes += f.Size
	}
	for _, part := range r.snap.Parts {
		for _, saved := range part.Operators {
			s.Commits += len(saved.Commits)
			for _, records := range saved.InFlight {
				s.InFlight += len(records.Records)
			}
		}
	}
	sizes, err := r.sizes(ctx)
	if err != nil {
		return Summary{}, err
	}
	views, err := r.views("")
	for _, v := range views {
		s.States = append(s.States, v.summarize(sizes[v.name]))
	}
	return s, err
}

func (v *view) summarize(size Size) StateSummary {
	describe := func(schema *codec.Schema) string {
		if schema == nil {
			return ""
		}
		return schema.Describe()
	}
	s := StateSummary{
		State: v.name, Kind: plan.KindName(v.Kind), Size: size,
		Key: describe(v.key), MapKey: describe(v.mapKey), Value: describe(v.value),
	}
	if v.TtlMicros != 0 {
		s.TTL = plan.DescribeTTL(v.State)
	}
	var marks []int64
	for _, saved := range v.subtasks {
		for _, mark := range saved.GetKeyed().GetWatermarks() {
			marks = append(marks, mark.Micros)
		}
	}
	if len(marks) > 0 && slices.Min(marks) != math.MinInt64 {
		s.Watermark = formatMicros(slices.Min(marks))
	}
	return s
}
