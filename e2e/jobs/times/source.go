package main

import (
	"context"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/weirstream/weir/stream"
)

// numbers follows a file. Its position is a count of lines, so a kept savepoint holds no path.
type numbers struct{ path string }

func (numbers) List(_ context.Context, listing *stream.Listing[int]) error {
	listing.Add(stream.Split[int]{Name: "numbers", Endless: true})
	return nil
}

func (n numbers) Read(ctx context.Context, split stream.Split[int], out *stream.Output[int64, int]) error {
	for next := split.Position; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		text, err := os.ReadFile(n.path)
		if err != nil {
			return err
		}
		for lines := strings.Fields(string(text)); next < len(lines); next++ {
			number, _ := strconv.ParseInt(lines[next], 10, 64)
			if err := out.Emit(number, next+1); err != nil {
				return err
			}
		}
		if err := out.CaughtUp(); err != nil {
			return err
		}
	}
	return ctx.Err()
}
