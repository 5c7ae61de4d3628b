// Rawstate sells seats, each only once.
//
//	go run ./examples/rawstate --input examples/rawstate/testdata/requests.jsonl
//
// It shows raw keyed state. Each show's seats are a bitmap that the operator
// changes in place, and turns into bytes only at a checkpoint. That suits a
// structure with a format of its own, such as a sketch or an index.
package main

import (
	"errors"
	"flag"
	"math/big"
	"strings"

	"github.com/weirstream/weir/connector/console"
	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/stream"
)

// Request asks for a seat.
type Request struct {
	Show string `json:"show"`
	Seat uint16 `json:"seat"`
}

// Answer says whether the seat was still free.
type Answer struct {
	Request
	Sold bool `json:"sold"`
}

var input = flag.String("input", "", "requests, as JSON Lines")

func main() {
	stream.Main("rawstate", func(job *stream.Job) {
		if *input == "" {
			job.Refuse(errors.New("--input must name a file of requests"))
			return
		}
		build(job)
	})
}

func build(job *stream.Job) {
	requests := stream.Read(job, "requests", file.JSON[Request](*input, file.InOrder()))
	byShow := stream.KeyBy(requests, func(r Request) string { return r.Show })
	stream.Process(byShow, "sell", sell).Write("answers", console.Sink[Answer]())
}

func sell(s *stream.Scope[string], emit func(Answer)) func(Request) error {
	taken := map[string]*big.Int{}
	save := func(put func(show string, data []byte)) error {
		for show, seats := range taken {
			put(show, seats.Bytes())
		}
		return nil
	}
	restore := func(show string, data []byte) error {
		taken[show] = new(big.Int).SetBytes(data)
		return nil
	}
	stream.NewRawKeyed(s, "taken", save, restore)

	return func(r Request) error {
		seats := taken[r.Show]
		if seats == nil {
			seats = new(big.Int)
			taken[strings.Clone(r.Show)] = seats // A record's strings would keep their whole batch in memory.
		}
		emit(Answer{r, seats.Bit(int(r.Seat)) == 0})
		seats.SetBit(seats, int(r.Seat), 1)
		return nil
	}
}
