package collector

import (
	"fmt"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
)

// maxLost limits the names in one report. The next report has the rest.
const maxLost = 10_000

// LostError names files of a run's newest checkpoint that are missing from storage, or are of the wrong size.
type LostError struct{ Names []string }

func (e *LostError) Error() string {
	return fmt.Sprintf("storage has lost %d of the files that the last checkpoint needs, such as %s", len(e.Names), e.Names[0])
}

// findLost returns a [LostError] if a listing lacks any of the files.
func findLost(listing []storage.Object, files []*weirpb.File) error {
	sizes := make(map[string]int64, len(listing))
	for _, object := range listing {
		sizes[object.Name] = object.Size
	}
	var names []string
	for _, f := range files {
		if size, there := sizes[f.Name]; !there || size != f.Size {
			names = append(names, f.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	return &LostError{names[:min(len(names), maxLost)]}
}
