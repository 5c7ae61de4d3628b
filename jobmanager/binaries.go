package jobmanager

import (
	"context"
	"io"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// changeSharing is [leader.change] for a request that records a program. If a job already uses the same
// binary, the program is changed to refer to that copy. Its own upload is then unused, and is removed
// later.
func (l *leader) changeSharing(ctx context.Context, program *weirpb.Program, request func(*lifecycle.Cluster) error) error {
	own := program.Binary
	var stored []*weirpb.File
	err := l.ask(ctx, func(c *lifecycle.Cluster) error {
		stored = c.Binaries(own)
		return nil
	})
	if err != nil {
		return err
	}
	// Never share a copy that storage has lost or damaged. Submitting the binary again must repair that.
	unsound := make(map[string]bool)
	for _, f := range stored {
		if l.server.verify(ctx, f) == nil {
			break
		}
		unsound[f.Name] = true
	}
	return l.change(ctx, func(c *lifecycle.Cluster) error {
		program.Binary = own
		for _, f := range c.Binaries(own) {
			if !unsound[f.Name] {
				program.Binary = f
				break
			}
		}
		return request(c)
	})
}

// verify reads a file of the cluster's storage to its end, in one try.
func (s *Server) verify(ctx context.Context, f *weirpb.File) error {
	r, err := checkpoint.OpenFile(ctx, s.storage, f)
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = io.Copy(io.Discard, r)
	return err
}
