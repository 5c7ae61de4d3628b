// Package branches is the job that faults are thrown at, with the means to check it.
//
// It books the ledger's events to accounts, and then sums them by branch and
// quarter of a second of event time. It has two keyed edges, every kind of keyed
// state, both kinds of timer, and operator state.
package branches

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/e2e/ledger"
	"github.com/weirstream/weir/stream"
)

const (
	slowFile = "slow"
	branches = 13
	period   = 250 // milliseconds of event time, and so ids
)

// Main runs the job, which a [ledger.Control] steers.
func Main() {
	feed := ledger.FeedFlags()
	ballast := flag.Bool("ballast", false, "keep enough state for followers to be worth it")
	stream.Main("branches", func(job *stream.Job) {
		events := stream.Map(stream.Read(job, "ids", feed.Source), ledger.EventOf).
			WithEventTime(func(e ledger.Event) time.Time { return time.UnixMilli(e.ID) })
		booked := stream.Process(stream.KeyBy(events, func(e ledger.Event) string { return e.Account }), "book",
			func(s *stream.Scope[string], emit func(ledger.Line)) func(ledger.Event) error {
				if *ballast {
					return withBallast(s, book(s, emit))
				}
				return book(s, emit)
			})
		byBranch := stream.KeyBy(booked, func(line ledger.Line) int64 { return line.ID % branches })
		stream.Process(byBranch, "sum", func(s *stream.Scope[int64], emit func(ledger.Line)) func(ledger.Line) error {
			add, hold := sum(s, emit), delay(s, emit)
			count := ledger.CountRecords(s.Subtask, func(n int64) { emit(ledger.Line{Kind: "booked", Count: n}) })
			return func(line ledger.Line) error {
				if _, err := os.Stat(filepath.Join(feed.Dir, slowFile)); err == nil {
					time.Sleep(300 * time.Millisecond)
				}
				add(line)
				hold(line)
				count()
				return nil
			}
		}).Write("out", file.JSONSink[ledger.Line](filepath.Join(feed.Dir, "out")))
	})
}

type totals struct{ Count, Balance int64 }

// book gives each event its place in its account, so that any change of order shows.
func book(s *stream.Scope[string], emit func(ledger.Line)) func(ledger.Event) error {
	accounts := stream.NewValue[totals](s, "account")
	return func(e ledger.Event) error {
		a, _ := accounts.Get()
		a.Count, a.Balance = a.Count+1, a.Balance+e.Amount
		accounts.Set(a)
		emit(ledger.Line{Kind: "event", ID: e.ID, Account: e.Account, Count: a.Count, Balance: a.Balance})
		return nil
	}
}

// ballastBytes gives all the accounts together about 2 MB.
const ballastBytes = 8 << 10

// withBallast gives each account bytes that no compression can shrink, and fails the job if they ever change.
func withBallast(s *stream.Scope[string], handle func(ledger.Event) error) func(ledger.Event) error {
	ballast := stream.NewValue[[]byte](s, "ballast")
	return func(e ledger.Event) error {
		want := make([]byte, ballastBytes)
		_, _ = rand.NewChaCha8(sha256.Sum256([]byte(e.Account))).Read(want) // It cannot fail.
		if got, found := ballast.Get(); !found {
			ballast.Set(want)
		} else if !bytes.Equal(got, want) {
			return fmt.Errorf("the ballast of %s has changed", e.Account)
		}
		return handle(e)
	}
}

// sum emits a period's totals when the watermark has passed it. A record that came late would make a second line.
func sum(s *stream.Scope[int64], emit func(ledger.Line)) func(ledger.Line) {
	open := stream.NewMap[int64, totals](s, "open")
	var closing *stream.Timer
	closing = stream.NewTimer(s, "closing", func(at time.Time) error {
		for end, t := range open.All() {
			if end > at.UnixMilli() {
				closing.Set(time.UnixMilli(end))
				break
			}
			emit(ledger.Line{Kind: "period", ID: end, Tagged: s.Key(), Count: t.Count, Balance: t.Balance})
			open.Delete(end)
		}
		return nil
	})
	return func(line ledger.Line) {
		end := (line.ID/period + 1) * period
		t, _ := open.Get(end)
		open.Set(end, totals{t.Count + 1, t.Balance + line.Balance})
		if at, set := closing.Get(); !set || end < at.UnixMilli() {
			closing.Set(time.UnixMilli(end))
		}
	}
}

// delay passes lines on a little later by the wall clock, so that every checkpoint holds some.
func delay(s *stream.Scope[int64], emit func(ledger.Line)) func(ledger.Line) {
	held := stream.NewList[ledger.Line](s, "held")
	release := stream.NewWallTimer(s, "release", func(time.Time) error {
		for line := range held.All() {
			emit(line)
		}
		held.Clear()
		return nil
	})
	return func(line ledger.Line) {
		held.Append(line)
		if _, set := release.Get(); !set {
			release.Set(time.Now().Add(100 * time.Millisecond))
		}
	}
}
