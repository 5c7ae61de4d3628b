package main

import (
	"time"

	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/stream"
)

// mix is the SplitMix64 generator's output number x.
func mix(x uint64) uint64 {
	z := (x + 1) * 0x9E3779B97F4A7C15
	z = (z ^ z>>30) * 0xBF58476D1CE4E5B9
	z = (z ^ z>>27) * 0x94D049BB133111EB
	return z ^ z>>31
}

func digest(a, b uint64) uint64 { return mix(mix(a) + b) }

// event is the record of all workloads but words. Its time is in milliseconds.
type event struct{ Key, Amount, Time uint64 }

func events(job *stream.Job, n size) stream.Stream[event] {
	return stream.Read(job, "events", generator.New(n.records, func(i uint64) event {
		return event{Key: (mix(i) >> 1) % n.keys, Amount: i % 1000, Time: i / 200 * 2}
	}))
}

func byKey(in stream.Stream[event]) stream.Keyed[uint64, event] {
	return stream.KeyBy(in, func(e event) uint64 { return e.Key })
}

// count counts the events of each key.
func count(job *stream.Job, n size) stream.Stream[uint64] {
	return stream.Process(byKey(events(job, n)), "count", countEvents)
}

func countEvents(s *stream.Scope[uint64], emit func(uint64)) func(event) error {
	seen := stream.NewValue[uint64](s, "count")
	return func(e event) error {
		n, _ := seen.Get()
		seen.Set(n + 1)
		emit(digest(e.Key, n+1))
		return nil
	}
}

const busyWork = 50 * time.Microsecond

// slow is count with busy work for each event, which keeps every channel full.
func slow(job *stream.Job, n size) stream.Stream[uint64] {
	return stream.Process(byKey(events(job, n)), "count", func(s *stream.Scope[uint64], emit func(uint64)) func(event) error {
		handle := countEvents(s, emit)
		return func(e event) error {
			for start := time.Now(); time.Since(start) < busyWork; {
				continue
			}
			return handle(e)
		}
	})
}

// visits counts each key's events by page, and keeps all their times.
func visits(job *stream.Job, n size) stream.Stream[uint64] {
	return stream.Process(byKey(events(job, n)), "visits", func(s *stream.Scope[uint64], emit func(uint64)) func(event) error {
		perPage := stream.NewMap[uint64, uint64](s, "per-page")
		history := stream.NewList[uint64](s, "history")
		return func(e event) error {
			page := e.Amount % 8
			n, _ := perPage.Get(page)
			perPage.Set(page, n+1)
			history.Append(e.Time)
			emit(digest(8*e.Key+page, n+1))
			return nil
		}
	})
}
