// Diary is the job of the tests of live reads. It appends a random number to a key's list for each record. A
// replay draws other numbers, so a reader can tell whether what it saw was rolled back.
package main

import (
	"math/rand/v2"
	"time"

	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/stream"
)

const (
	keys      = 16
	perSecond = 400
)

type profile struct {
	Key  int32
	Name string
}

func main() {
	stream.Main("diary", func(job *stream.Job) {
		records := stream.Read(job, "ticks", generator.Paced(generator.Endless, perSecond, func(i uint64, _ time.Time) int64 { return int64(i % keys) }))
		stream.Process(stream.KeyBy(records, func(key int64) int64 { return key }), "write", write).
			Write("nowhere", func(*stream.Subtask) func(int64) error { return func(int64) error { return nil } })
	})
}

func write(s *stream.Scope[int64], _ func(int64)) func(int64) error {
	draws, profiles := stream.NewList[uint32](s, "draws"), stream.NewValue[profile](s, "profile")
	multiples := stream.NewMap[string, int64](s, "multiples")
	return func(key int64) error {
		draws.Append(rand.Uint32())
		profiles.Set(profile{int32(key), "diarist"})
		multiples.Set("double", 2*key)
		multiples.Set("triple", 3*key)
		return nil
	}
}
