package local

import (
	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
)

// Rewrite has write make the run's next checkpoint out of its last one, as an edit of state does. It is given the new
// checkpoint's id and the name for its manifest. No attempt may be running.
func (r *Run) Rewrite(write func(id uint64, manifest string) (*weirpb.Completed, error)) error {
	written, err := write(r.nextID, checkpoint.ManifestName(r.nextID, r.attempts, 0))
	r.nextID++
	if err == nil {
		r.last, r.barrier = written.Manifest, written.Barrier
	}
	return err
}
