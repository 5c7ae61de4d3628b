// Hoard keeps a kibibyte that no compression can shrink for each of --burst
// keys. The ids after those read the keys back in turn, and fail the job unless
// each holds just what was written.
package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"path/filepath"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/e2e/ledger"
	"github.com/weirstream/weir/stream"
)

func contents(key int64) []byte {
	data, random := make([]byte, 0, 1<<10), rand.NewPCG(uint64(key), 1)
	for len(data) < cap(data) {
		data = binary.LittleEndian.AppendUint64(data, random.Uint64())
	}
	return data
}

func main() {
	feed := ledger.FeedFlags()
	stream.Main("hoard", func(job *stream.Job) {
		ids := stream.KeyBy(stream.Read(job, "ids", feed.Source), func(id int64) int64 { return id % feed.Burst })
		counts := stream.Process(ids, "keep", func(s *stream.Scope[int64], emit func(int64)) func(int64) error {
			kept := stream.NewValue[[]byte](s, "kept")
			count := ledger.CountRecords(s.Subtask, emit)
			return func(id int64) error {
				count()
				got, found := kept.Get()
				if id < feed.Burst && !found {
					kept.Set(contents(id))
				} else if id < feed.Burst || !bytes.Equal(got, contents(s.Key())) {
					return fmt.Errorf("id %d found the wrong state, of %d bytes", id, len(got))
				}
				return nil
			}
		})
		counts.Write("out", file.JSONSink[int64](filepath.Join(feed.Dir, "out")))
	})
}
