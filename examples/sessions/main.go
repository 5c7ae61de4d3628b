// Sessions sums up each visit in a stream of clicks. A visit ends after half an hour with no click.
//
//	go run ./examples/sessions --input examples/sessions/testdata/clicks.jsonl --output out
//
// It shows session windows, an accumulator that merges, and a stream for late records.
package main

import (
	"errors"
	"flag"
	"path/filepath"
	"time"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/stream"
)

// Click is a view of a page.
type Click struct {
	User string    `json:"user"`
	Page string    `json:"page"`
	At   time.Time `json:"at"`
}

// Visit is a run of one user's clicks.
type Visit struct {
	User    string    `json:"user"`
	Start   time.Time `json:"start"`
	Seconds float64   `json:"seconds"`
	Clicks  int       `json:"clicks"`
	Landing string    `json:"landing"`
	Exit    string    `json:"exit"`
}

const gap, disorder = 30 * time.Minute, time.Minute

var (
	input  = flag.String("input", "", "clicks, as JSON Lines")
	output = flag.String("output", "", "the folder for visits/ and late/")
	follow = flag.Bool("follow", false, "keep reading the input as it grows")
)

func main() {
	stream.Main("sessions", func(job *stream.Job) {
		if *input == "" || *output == "" {
			job.Refuse(errors.New("--input must name a file of clicks, and --output a folder"))
			return
		}
		build(job)
	})
}

func build(job *stream.Job) {
	var options []file.Option
	if *follow {
		options = append(options, file.Follow(200*time.Millisecond))
	}
	clicks := stream.Read(job, "clicks", file.JSON[Click](*input, options...)).
		WithEventTime(func(c Click) time.Time { return c.At }, stream.MaxDisorder(disorder))

	late := stream.NewSide[Click](job)
	sessions := stream.KeyBy(clicks, func(c Click) string { return c.User }).Window(stream.Sessions(gap)).LateTo(late)
	trails := stream.AggregateWindows(sessions, "trails", trail.add, trail.merge)

	stream.Map(trails, visitOf).Write("visits", file.JSONSink[Visit](filepath.Join(*output, "visits")))
	late.Stream().Write("late", file.JSONSink[Click](filepath.Join(*output, "late")))
}

// trail is all that is kept of a session, however many clicks it has.
type trail struct {
	Clicks      int
	First, Last Click
}

func (t trail) add(c Click) trail { return t.merge(trail{1, c, c}) }

func (t trail) merge(other trail) trail {
	if t.Clicks == 0 || other.First.At.Before(t.First.At) {
		t.First = other.First
	}
	if !other.Last.At.Before(t.Last.At) {
		t.Last = other.Last
	}
	t.Clicks += other.Clicks
	return t
}

func visitOf(w stream.Window[string, trail]) Visit {
	t := w.Value
	return Visit{User: w.Key, Start: w.Start, Seconds: t.Last.At.Sub(t.First.At).Seconds(), Clicks: t.Clicks, Landing: t.First.Page, Exit: t.Last.Page}
}
