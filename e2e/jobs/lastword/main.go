// Lastword is a job with event time that writes one line for each subtask at its
// end. With --stuck it hangs in the commit that comes before those lines'.
package main

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"time"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/e2e/ledger"
	"github.com/weirstream/weir/stream"
)

func main() {
	feed := ledger.FeedFlags()
	stuck := flag.Bool("stuck", false, "hang in the last commit, after making the file \"stuck\"")
	stream.Main("lastword", func(job *stream.Job) {
		ids := stream.Read(job, "ids", feed.Source).WithEventTime(func(id int64) time.Time { return time.Unix(id, 0) }, stream.MaxDisorder(time.Minute))
		keyed := stream.KeyBy(ids, func(id int64) int64 { return id })
		stream.Process(keyed, "end", func(s *stream.Scope[int64], emit func(string)) func(int64) error {
			commits := stream.NewCommits(s.Subtask, func(ctx context.Context, _ bool) error {
				if !*stuck {
					return nil
				}
				if err := os.WriteFile(filepath.Join(feed.Dir, "stuck"), nil, 0o600); err != nil {
					return err
				}
				<-ctx.Done()
				return ctx.Err()
			})
			ended := false
			s.OnEnd(func() error {
				ended = true
				emit("goodbye")
				return nil
			})
			s.OnCheckpoint(func(c stream.Checkpoint) error {
				if !ended {
					return nil
				}
				return commits.Add(c, true)
			})
			return func(int64) error { return nil }
		}).Write("out", file.JSONSink[string](filepath.Join(feed.Dir, "out")))
	})
}
