package checkpoint

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/keygroup"
)

// An outlined is a stored checkpoint of one operator, whose subtasks have each saved some of everything.
type outlined struct {
	*testing.T
	storage  storage.Storage
	manifest *weirpb.Manifest
	parts    []*weirpb.Part
}

func newOutlined(t *testing.T, parallelism, stateBytes int) *outlined {
	o := &outlined{T: t, storage: storage.Memory()}
	o.manifest = &weirpb.Manifest{Parallelism: uint32(parallelism), Plan: &weirpb.Plan{Operators: []*weirpb.Operator{{Id: "op"}}}}
	for subtask := range parallelism {
		part := &weirpb.Part{Subtask: uint32(subtask), Operators: []*weirpb.OperatorSnapshot{{
			Operator: "op", OutputFolder: "out",
			Keyed:    &weirpb.KeyedSnapshot{Files: []*weirpb.File{{Name: "keys"}}, Watermarks: []*weirpb.KeyedSnapshot_Watermark{{Micros: 7}}},
			States:   []*weirpb.OperatorState{{Items: []*weirpb.OperatorState_Item{{Value: make([]byte, stateBytes)}}}},
			Commits:  []*weirpb.Commit{{Checkpoint: 1}},
			InFlight: []*weirpb.InFlight{{Input: 1, Records: [][]byte{{1}}, Times: []int64{2}}},
		}}}
		f := o.write(part)
		o.parts, o.manifest.Parts = append(o.parts, part), append(o.manifest.Parts, f)
		if outline := OutlineOf(part, f); outline != nil {
			o.manifest.Outlines = append(o.manifest.Outlines, outline)
		}
	}
	return o
}

func (o *outlined) write(part *weirpb.Part) *weirpb.File {
	f, err := WritePart(o.Context(), o.storage, fmt.Sprint("part-", part.Subtask), part)
	if err != nil {
		o.Fatal(err)
	}
	return f
}

// read reads a share of the snapshot, and returns the subtasks of which it has the whole part.
func (o *outlined) read(share Share) (whole []int) {
	var snap *Snapshot
	f, err := WriteManifest(o.Context(), o.storage, "manifest", o.manifest)
	if err == nil {
		snap, err = ReadShare(o.Context(), o.storage, f, share)
	}
	if err != nil {
		o.Fatal(err)
	}
	_, subtasks := snap.Operator("op")
	for old, saved := range subtasks {
		want := proto.CloneOf(o.parts[old].Operators[0])
		if proto.Equal(saved, want) {
			whole = append(whole, old)
			continue
		}
		want.Keyed.Files, want.Commits = nil, nil
		for _, records := range want.InFlight {
			records.Records, records.Times = nil, nil
		}
		if !proto.Equal(saved, want) {
			o.Fatalf("subtask %d has %v, which is neither its part nor its outline", old, saved)
		}
	}
	return whole
}

func TestAWorkerReadsOnlyThePartsThatItTakesFrom(t *testing.T) {
	for _, before := range []int{1, 3, 16} {
		o := newOutlined(t, before, 10)
		for _, after := range []int{1, 2, 3, 7, 16, 40} {
			for subtask := range after {
				var want []int
				groups := keygroup.RangeOf(subtask, after)
				for old := range before {
					if old%after == subtask || keygroup.Owner(uint16(groups.Start), before) <= old && old <= keygroup.Owner(uint16(groups.End-1), before) {
						want = append(want, old)
					}
				}
				if whole := o.read(Share{[]int{subtask}, after, true}); !slices.Equal(whole, want) {
					t.Errorf("subtask %d of %d has the parts %v of %d, want %v", subtask, after, whole, before, want)
				}
			}
		}
	}
}

func TestAPartWithMuchOperatorStateIsReadByAll(t *testing.T) {
	if whole := newOutlined(t, 4, maxOutlineBytes).read(Share{[]int{0}, 4, true}); len(whole) != 4 {
		t.Errorf("only the parts %v were read", whole)
	}
}

func TestTheOutlineOfAReplacedPartIsIgnored(t *testing.T) {
	o := newOutlined(t, 4, 10)
	o.parts[2].Operators[0].States = nil
	o.manifest.Parts[2] = o.write(o.parts[2])
	if whole := o.read(Share{[]int{0}, 4, true}); !slices.Equal(whole, []int{0, 2}) {
		t.Errorf("the parts %v were read", whole)
	}
}

func TestAnotherVersionReadsEveryPartWithRecordsInFlight(t *testing.T) {
	o := newOutlined(t, 4, 10)
	for _, subtask := range []int{1, 3} {
		part := o.parts[subtask]
		part.Operators[0].InFlight = nil
		o.manifest.Parts[subtask] = o.write(part)
		o.manifest.Outlines[subtask] = OutlineOf(part, o.manifest.Parts[subtask])
	}
	if whole := o.read(Share{Subtasks: []int{0}, Parallelism: 4}); !slices.Equal(whole, []int{0, 2}) {
		t.Errorf("the parts %v were read", whole)
	}
}
