// Fraud finds cards that are tried with a tiny payment, and then charged a large one within a minute.
//
//	go run ./examples/fraud --input examples/fraud/testdata/payments.jsonl
//
// It shows event-time timers: one puts each card's payments in order, and one clears state.
package main

import (
	"errors"
	"flag"
	"time"

	"github.com/weirstream/weir/connector/console"
	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/stream"
)

// Payment is a charge to a card.
type Payment struct {
	ID    string    `json:"id"`
	Card  string    `json:"card"`
	Cents int64     `json:"cents"`
	At    time.Time `json:"at"`
}

// Alert names the two payments that make a card suspect.
type Alert struct {
	Card   string `json:"card"`
	Probe  string `json:"probe"`
	Charge string `json:"charge"`
}

const (
	tiny, large = 1_00, 500_00
	within      = time.Minute
	disorder    = 10 * time.Second
)

var input = flag.String("input", "", "payments, as JSON Lines")

func main() {
	stream.Main("fraud", func(job *stream.Job) {
		if *input == "" {
			job.Refuse(errors.New("--input must name a file of payments"))
			return
		}
		build(job)
	})
}

func build(job *stream.Job) {
	payments := stream.Read(job, "payments", file.JSON[Payment](*input)).
		WithEventTime(func(p Payment) time.Time { return p.At }, stream.MaxDisorder(disorder))
	byCard := stream.KeyBy(payments, func(p Payment) string { return p.Card })
	stream.Process(byCard, "detect", detect).Write("alerts", console.Sink[Alert]())
}

// turn is a payment's place in its card's queue.
type turn struct {
	Micros int64
	ID     string
}

// detect holds each payment until no earlier one can come, and then judges it.
func detect(s *stream.Scope[string], emit func(Alert)) func(Payment) error {
	judge := newJudge(s, emit)
	queue := stream.NewMap[turn, Payment](s, "queue")
	var due *stream.Timer
	due = stream.NewTimer(s, "due", func(now time.Time) error {
		for at, p := range queue.All() {
			if at.Micros > now.UnixMicro() {
				due.Set(p.At)
				break
			}
			judge(p)
			queue.Delete(at)
		}
		return nil
	})
	return func(p Payment) error {
		queue.Set(turn{p.At.UnixMicro(), p.ID}, p)
		if at, set := due.Get(); !set || p.At.Before(at) {
			due.Set(p.At)
		}
		return nil
	}
}

// newJudge declares what it takes to judge a card's payments, which must come in order.
func newJudge(s *stream.Scope[string], emit func(Alert)) func(Payment) {
	probe := stream.NewValue[Payment](s, "probe")
	forget := stream.NewTimer(s, "forget", func(time.Time) error {
		probe.Clear()
		return nil
	})
	return func(p Payment) {
		switch tried, suspect := probe.Get(); {
		case p.Cents < tiny:
			probe.Set(p)
			forget.Set(p.At.Add(within))
		case p.Cents >= large && suspect && p.At.After(tried.At) && p.At.Sub(tried.At) < within:
			emit(Alert{Card: p.Card, Probe: tried.ID, Charge: p.ID})
			probe.Clear()
			forget.Clear()
		}
	}
}
