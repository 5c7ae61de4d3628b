package main

import (
	"context"
	"time"

	"github.com/weirstream/weir/stream"
)

// clock is a source whose splits emit the time, but for the last few, which fall silent after one record.
type clock struct{ splits, silent int }

func ticks(splits, silent int) stream.Source[int64, int64] {
	return func(s *stream.Subtask) stream.Reader[int64, int64] {
		s.Gauge("lag").Set(42)
		return clock{splits, silent}
	}
}

func (c clock) List(_ context.Context, listing *stream.Listing[int64]) error {
	for i := range c.splits {
		listing.Add(stream.Split[int64]{Name: "clock", Index: i, Endless: true})
	}
	return nil
}

func (c clock) Read(ctx context.Context, split stream.Split[int64], out *stream.Output[int64, int64]) error {
	for {
		if err := out.Emit(time.Now().UnixMicro(), 0); err != nil {
			return err
		}
		if err := out.CaughtUp(); err != nil {
			return err
		}
		next := time.After(20 * time.Millisecond)
		if split.Index >= c.splits-c.silent {
			next = nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-next:
		}
	}
}

// neverLoads is a source that neither ends nor catches up.
type neverLoads struct{}

func (neverLoads) List(_ context.Context, listing *stream.Listing[int64]) error {
	listing.Add(stream.Split[int64]{Name: "rates", Endless: true})
	return nil
}

func (neverLoads) Read(ctx context.Context, _ stream.Split[int64], _ *stream.Output[int64, int64]) error {
	<-ctx.Done()
	return ctx.Err()
}
