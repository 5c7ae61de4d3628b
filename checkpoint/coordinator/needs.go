package coordinator

import weirpb "github.com/weirstream/weir/api/proto"

// maxNeeds keeps an acknowledgement small. One whose part needs more files lists none, and the JobManager reads
// the part instead.
const maxNeeds = 10_000

// NeedsOf returns what an acknowledgement says of a part and its files: their names and sizes.
func NeedsOf(files []*weirpb.File) []*weirpb.File {
	if len(files) > maxNeeds {
		return nil
	}
	needs := make([]*weirpb.File, len(files))
	for i, f := range files {
		needs[i] = &weirpb.File{Name: f.Name, Size: f.Size}
	}
	return needs
}
