// Steady is the job whose pauses the benchmarks measure. It gives each of --keys keys 200 random bytes, and
// meanwhile reads and rewrites random keys at a steady rate.
//
// One steady record in eight is for one of a few probe keys. The handler reports each of those at once, in a
// datagram to --probes, and writes the key's count of records to --output.
package main

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"time"

	"github.com/weirstream/weir/bench/results"
	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/stream"
)

const (
	rate       = 20_000
	probeEvery = 8
	valueBytes = 200
)

// An update rewrites a key. Keys below [results.ProbeKeys] are the probes.
type update struct {
	Key    uint64
	Steady bool
}

type value struct {
	Count uint64
	Bytes []byte
}

func main() {
	keys := flag.Uint64("keys", 1_000_000, "how many keys to fill")
	probes := flag.String("probes", "", "the UDP `address` that hears of each probe")
	output := flag.String("output", "", "the folder for the probes' counts")
	stream.Main("steady", func(job *stream.Job) {
		if *keys <= results.ProbeKeys {
			job.Refuse(fmt.Errorf("--keys must be above %d", results.ProbeKeys))
		}
		fill := stream.Read(job, "fill", generator.New(*keys, func(i uint64) update { return update{Key: i} }))
		steady := stream.Read(job, "steady", generator.Paced(generator.Endless, rate, func(i uint64, _ time.Time) update {
			// The choice is random, since the generator's subtasks take the numbers in regular turns.
			random := rand.NewPCG(i, 0)
			if random.Uint64()%probeEvery == 0 {
				return update{random.Uint64() % results.ProbeKeys, true}
			}
			return update{results.ProbeKeys + random.Uint64()%(*keys-results.ProbeKeys), true}
		}))
		byKey := stream.KeyBy(stream.Union(fill, steady), func(u update) uint64 { return u.Key })
		stream.Process(byKey, "keep", keep(*probes)).Write("out", file.JSONSink[results.Probe](*output))
	})
}

func keep(address string) func(*stream.Scope[uint64], func(results.Probe)) func(update) error {
	return func(s *stream.Scope[uint64], emit func(results.Probe)) func(update) error {
		values := stream.NewValue[value](s, "values")
		var probes net.Conn
		s.OnOpen(func(ctx context.Context) (err error) {
			probes, err = new(net.Dialer).DialContext(ctx, "udp", address)
			return err
		})
		return func(u update) error {
			var v value
			if u.Steady {
				v, _ = values.Get()
			} else if u.Key < results.ProbeKeys {
				return nil
			}
			v.Count++
			v.Bytes = v.Bytes[:0]
			for random := rand.NewPCG(u.Key, v.Count); len(v.Bytes) < valueBytes; {
				v.Bytes = binary.LittleEndian.AppendUint64(v.Bytes, random.Uint64())
			}
			values.Set(v)
			if u.Key < results.ProbeKeys {
				_, _ = probes.Write([]byte{byte(u.Key)}) // A datagram that is lost can only lengthen a gap.
				emit(results.Probe{Key: u.Key, Count: v.Count})
			}
			return nil
		}
	}
}
