package main

import (
	"time"

	"github.com/weirstream/weir/stream"
)

// sliding sums each key's amounts over 10 seconds, every 2.
func sliding(job *stream.Job, n size) stream.Stream[uint64] {
	return sums(job, n, stream.Sliding(10*time.Second, 2*time.Second))
}

// session sums each key's amounts until it pauses for 2 seconds.
func session(job *stream.Job, n size) stream.Stream[uint64] {
	return sums(job, n, stream.Sessions(1999*time.Millisecond))
}

func sums(job *stream.Job, n size, windows stream.Windows) stream.Stream[uint64] {
	timed := events(job, n).WithEventTime(func(e event) time.Time { return time.UnixMilli(int64(e.Time)) })
	totals := stream.SumWindows(byKey(timed).Window(windows).DropLate(), "sum", func(e event) uint64 { return e.Amount })
	return stream.Map(totals, func(w stream.Window[uint64, uint64]) uint64 {
		return digest(digest(w.Key, uint64(w.End.UnixMilli())), w.Value)
	})
}
