// Package ledger is a job for tests whose every line of output can be predicted,
// with the means to steer it and to check it.
//
// It books events to accounts in value, map and list state, keeps a timer for
// each account and a count in operator state, and writes through the file sink.
// All events of an account come from one split, so their order is fixed, and any
// record that is lost, repeated or reordered shows in the output.
//
// The snapshots in e2e/testdata are of this job, so its ids, states and events must never change.
package ledger

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/stream"
)

// Event is what an id stands for.
type Event struct {
	ID      int64
	Account string
	Amount  int64
}

// EventOf returns the event with an id.
func EventOf(id int64) Event {
	hash := uint64(id+1) * 0x9e3779b97f4a7c15
	hash ^= hash >> 29
	return Event{id, fmt.Sprintf("account-%d-%d", id%Splits, hash%40), int64(hash>>32) % 1000}
}

// Line is a line of output. Its kind is "event"; "closed", for each account at
// the end; or "booked", for each subtask at the end, with only a count.
type Line struct {
	Kind    string `json:"kind"`
	ID      int64  `json:"id,omitempty"`
	Account string `json:"account,omitempty"`
	Count   int64  `json:"count,omitempty"`
	Balance int64  `json:"balance,omitempty"`
	// Tagged counts the account's events with the same amount modulo 4.
	Tagged int64 `json:"tagged,omitempty"`
	// Recent sums the amounts since the count was last a multiple of 5.
	Recent int64 `json:"recent,omitempty"`
	// Since counts the account's events that the second version of the job has booked.
	Since int64 `json:"since,omitempty"`
}

// Main runs a version of the job, whose post adds an event to an account of type
// A and returns a line with its count and balance.
func Main[A any](post func(*A, Event) Line) {
	feed := FeedFlags()
	untagged := flag.Bool("untagged", false, "leave out the state book/tags")
	panicAt := flag.Int64("panic-at", -1, "panic at the event with this id")
	stream.Main("ledger", func(job *stream.Job) {
		events := stream.Map(stream.Read(job, "ids", feed.Source), EventOf)
		accounts := stream.KeyBy(events, func(e Event) string { return e.Account })
		lines := stream.Process(accounts, "book", func(s *stream.Scope[string], emit func(Line)) func(Event) error {
			setTraps(s.Subtask, feed.Dir)
			return book(s, emit, !*untagged, func(a *A, e Event) Line {
				if e.ID == *panicAt {
					panic("the books do not balance")
				}
				return post(a, e)
			})
		})
		lines.Write("out", file.JSONSink[Line](filepath.Join(feed.Dir, outputFolder)))
	})
}

func book[A any](s *stream.Scope[string], emit func(Line), tagged bool, post func(*A, Event) Line) func(Event) error {
	accounts := stream.NewValue[A](s, "account")
	recent := stream.NewList[int64](s, "recent")
	var tags *stream.MapState[int64, int64]
	if tagged {
		tags = stream.NewMap[int64, int64](s, "tags")
	}
	closing := stream.NewWallTimer(s, "closing", func(time.Time) error {
		emit(Line{Kind: "closed", Account: s.Key()})
		return nil
	})
	count := CountRecords(s.Subtask, func(n int64) { emit(Line{Kind: "booked", Count: n}) })

	return func(e Event) error {
		account, known := accounts.Get()
		if !known {
			closing.Set(time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC))
		}
		line := post(&account, e)
		accounts.Set(account)
		line.Kind, line.ID, line.Account = "event", e.ID, e.Account
		if tagged {
			line.Tagged, _ = tags.Get(e.Amount % 4)
			line.Tagged++
			tags.Set(e.Amount%4, line.Tagged)
		}
		recent.Append(e.Amount)
		for amount := range recent.All() {
			line.Recent += amount
		}
		if line.Count%5 == 0 {
			recent.Clear()
		}
		count()
		emit(line)
		return nil
	}
}

// CountRecords keeps a count in operator state, and passes the subtask's share of it to atEnd.
func CountRecords(s *stream.Subtask, atEnd func(int64)) (count func()) {
	counts := stream.NewOperatorList[int64](s, "booked")
	s.OnEnd(func() error {
		var sum int64
		for _, n := range counts.Items {
			sum += n
		}
		atEnd(sum)
		return nil
	})
	return func() {
		if len(counts.Items) == 0 {
			counts.Items = []int64{0}
		}
		counts.Items[0]++
	}
}

// Trap is a moment at which a test can have one subtask hang, so as to kill it just then.
type Trap string

// The moments to hang at.
const (
	InCheckpoint Trap = "in-checkpoint" // before the subtask's part is acknowledged
	InCommit     Trap = "in-commit"     // after the checkpoint is complete, while other subtasks commit
)

// releaseFile lets one subtask that hangs go on.
const releaseFile = "release"

func setTraps(s *stream.Subtask, dir string) {
	spring := func(ctx context.Context, trap Trap) error {
		path := filepath.Join(dir, string(trap))
		if os.Rename(path, path+"."+strconv.Itoa(os.Getpid())) != nil {
			return nil
		}
		for poll := time.Tick(10 * time.Millisecond); os.Remove(filepath.Join(dir, releaseFile)) != nil; {
			select {
			case <-poll:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	}
	commits := stream.NewCommits(s, spring)
	s.OnCheckpoint(func(c stream.Checkpoint) error {
		c.Await(func(ctx context.Context) error { return spring(ctx, InCheckpoint) })
		return commits.Add(c, InCommit)
	})
}
