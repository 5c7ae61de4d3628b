package ledger

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/weirstream/weir/stream"
)

// Splits is how many splits the source has. Split s holds the ids s, s+Splits, and so on.
const Splits = 6

const (
	tick     = 10 * time.Millisecond
	maxBatch = 256
	endFile  = "end"
)

// Feed is a source of the ids 0, 1, 2, … that goes on until a test tells it where to end.
type Feed struct {
	// Dir is where the test and the job leave files for each other.
	Dir string
	// The ids below Burst come at full speed, and later ones at no more than Rate a second.
	Burst, Rate int64

	junk bool
}

// FeedFlags defines the flags that [Control.Args] gives.
func FeedFlags() *Feed {
	f := &Feed{}
	flag.StringVar(&f.Dir, "dir", "", "the folder for output and for the test's instructions")
	flag.Int64Var(&f.Burst, "burst", 0, "how many ids come at full speed")
	flag.Int64Var(&f.Rate, "rate", 0, "how many come in a second after that")
	flag.BoolVar(&f.junk, "junk", false, "start with a record that cannot be decoded")
	return f
}

// Source is the feed's set-up function. A position is the next id of a split.
func (f *Feed) Source(*stream.Subtask) stream.Reader[int64, int64] { return f }

// List implements [stream.Reader].
func (f *Feed) List(_ context.Context, listing *stream.Listing[int64]) error {
	for i := range Splits {
		listing.Add(stream.Split[int64]{Name: "ids", Index: i, Position: int64(i), Endless: true})
	}
	return nil
}

// Read implements [stream.Reader].
func (f *Feed) Read(ctx context.Context, split stream.Split[int64], out *stream.Output[int64, int64]) error {
	next := split.Position
	if f.junk && next == 0 {
		if err := out.Reject(stream.Reject{Position: "before the first id", Reason: "junk"}, next); err != nil {
			return err
		}
	}
	for {
		end, ends := f.end()
		if !ends {
			end = max(f.Burst, next+f.Rate/int64(time.Second/tick)/Splits*Splits)
		}
		for next < end {
			var ids []int64
			for ; next < end && len(ids) < maxBatch; next += Splits {
				ids = append(ids, next)
			}
			if err := out.EmitAll(ids, func(i int) int64 { return ids[i] + Splits }); err != nil {
				return err
			}
		}
		if ends {
			return nil
		}
		if err := out.CaughtUp(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(tick):
		}
	}
}

func (f *Feed) end() (id int64, known bool) {
	text, _ := os.ReadFile(filepath.Join(f.Dir, endFile))
	id, err := strconv.ParseInt(string(text), 10, 64)
	return id, err == nil
}
