package entries

import (
	"math"
	"sort"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/keygroup"
)

// GroupsOf converts a stored range.
func GroupsOf(g *weirpb.KeyGroups) keygroup.Range {
	return keygroup.Range{Start: int(g.GetStart()), End: int(g.GetEnd())}
}

// WatermarkOf returns the watermark of a group, given those of ranges in rising
// order. It is math.MinInt64 for a group that has none.
func WatermarkOf(marks []*weirpb.KeyedSnapshot_Watermark, group uint16) int64 {
	i := sort.Search(len(marks), func(i int) bool { return marks[i].GetGroups().GetEnd() > uint32(group) })
	if i == len(marks) || marks[i].Groups.Start > uint32(group) {
		return math.MinInt64
	}
	return marks[i].Micros
}

// Expired reports whether an entry of state had expired when the snapshot was taken.
func Expired(snapshot *weirpb.KeyedSnapshot, state *weirpb.State, group uint16, expires int64) bool {
	switch {
	case expires == Never:
		return false
	case state.TtlByEventTime:
		return expires <= WatermarkOf(snapshot.Watermarks, group)
	}
	return expires <= snapshot.WallMicros
}
