package network

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/internal/transcript"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestTranscripts(t *testing.T) {
	transcript.Run(t, "testdata/*.txt", func() transcript.Player { return &story{refused: -1} })
}

// A story plays the senders of a gate, and its task.
type story struct {
	gate    *Gate
	outlets []*Outlet
	now     time.Time
	refused int
}

func (s *story) Play(verb string, args []string) string {
	switch verb {
	case "channels":
		var inlets []Inlet
		for i, kind := range args {
			inlets = append(inlets, Inlet{Channel: eventtime.Channel{Input: i, Timed: kind == "timed"}, Keyed: kind == "keyed"})
		}
		s.gate, s.outlets = joined(inlets)
		s.now = time.Now()
	case "send":
		s.send(must(strconv.Atoi(args[0])), args[1:])
	case "refuse":
		s.refused = slices.Index([]string{"0", "1"}, args[0])
	case "wait":
		s.now = s.now.Add(must(time.ParseDuration(args[0])))
	case "watermark":
		return fmt.Sprint(s.gate.Time().Timed().Watermark / 1e6)
	case "work":
		return s.work(math.MaxInt)
	case "handle":
		return s.work(must(strconv.Atoi(args[0])))
	case "overtake":
		return s.overtake()
	default:
		panic("unknown command " + verb)
	}
	return ""
}

func joined(inlets []Inlet) (*Gate, []*Outlet) {
	gate, outlets := NewGate(inlets, func() {}), make([]*Outlet, len(inlets))
	for i := range outlets {
		outlets[i] = NewOutlet(func() {})
		Join(outlets[i], gate, i)
	}
	return gate, outlets
}

func (s *story) send(channel int, words []string) {
	o, batch := s.outlets[channel], Batch{Progress: eventtime.Start()}
	for _, word := range words {
		switch {
		case word == "idle":
			batch.Progress.Activity = eventtime.Idle
		case word == "ended":
			batch.Progress.Activity = eventtime.Ended
		case word == "@end":
			batch.Progress.Watermark = math.MaxInt64
		case word[0] == '@':
			batch.Progress.Watermark = int64(must(strconv.Atoi(word[1:]))) * 1e6
		case word[0] == '#':
			batch.Barrier = &weirpb.Barrier{Checkpoint: uint64(must(strconv.Atoi(word[1:])))}
		default:
			for _, record := range []byte(word) {
				o.Data = append(o.Data, record)
				if s.gate.channels[channel].Timed {
					o.Times = o.Times.Append(0)
				}
				o.Added()
			}
		}
	}
	must(0, o.Send(batch))
}

// work handles up to limit records, as a task's loop does.
func (s *story) work(limit int) string {
	var seen []string
	for limit > 0 {
		d := s.gate.Next(s.now, !s.gate.Aligning(), func(in Inlet) bool { return in.Input != s.refused })
		if d == nil {
			break
		}
		if n := min(limit, d.Records-d.Next); n > 0 {
			records, _ := d.Unpack()
			seen = append(seen, string(records[d.Next:d.Next+n]))
			d.Next, limit = d.Next+n, limit-n
		}
		if d.Next < d.Records {
			break
		}
		if barrier, err := s.gate.Release(d, s.now); err != nil {
			return "error: " + err.Error()
		} else if barrier != nil {
			seen = append(seen, fmt.Sprint("#", barrier.Checkpoint))
		}
	}
	if s.gate.Aligning() {
		return strings.TrimPrefix(strings.Join(seen, " ")+", aligning", ", ")
	}
	return strings.Join(seen, " ")
}

func (s *story) overtake() string {
	barrier, overtaken, err := s.gate.Overtake()
	if err != nil {
		return "error: " + err.Error()
	}
	if barrier == nil {
		return ""
	}
	seen := []string{fmt.Sprint("#", barrier.Checkpoint)}
	for _, d := range overtaken {
		if records, _ := d.Unpack(); d.Next < d.Records {
			seen = append(seen, string(records[d.Next:]))
		}
	}
	return strings.Join(seen, " ")
}
