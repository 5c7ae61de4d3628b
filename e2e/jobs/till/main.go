// Till is a job for tests of upgrades. Flags rename a field in one of its types, or make it block in one place.
package main

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"slices"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/e2e/ledger"
	"github.com/weirstream/weir/stream"
)

// money is what the job keeps in records, in state and in commits.
type money interface {
	cents | total
	parts() (id, amount int64)
}

type (
	cents struct{ ID, Cents int64 }
	total struct{ ID, Total int64 }
)

func (c cents) parts() (id, amount int64) { return c.ID, c.Cents }
func (t total) parts() (id, amount int64) { return t.ID, t.Total }

func newMoney[M money](id, amount int64) (m M) {
	switch to := any(&m).(type) {
	case *cents:
		*to = cents{id, amount}
	case *total:
		*to = total{id, amount}
	}
	return m
}

var (
	feed    = ledger.FeedFlags()
	blockIn = flag.String("block-in", "", "block in \"handler\", \"call\", \"commit\", \"open\" or \"migration\", once the folder has a file named block")
	union   = flag.Bool("union", false, "put a union before the calls, which ties those in a checkpoint to its parallelism")
)

// block never returns, whatever its context does, if this is the place.
func block(place string) {
	if place != *blockIn {
		return
	}
	if _, err := os.Stat(filepath.Join(feed.Dir, "block")); err == nil {
		_ = os.WriteFile(filepath.Join(feed.Dir, "blocked"), nil, 0o600)
		<-make(chan struct{})
	}
}

func main() {
	// The types must be chosen before the flags are parsed.
	build := till[cents, cents, cents]
	for name, renamed := range map[string]func(*stream.Job){
		"rename-record": till[total, cents, cents], "rename-state": till[cents, total, cents], "rename-commit": till[cents, cents, total],
	} {
		flag.Bool(name, false, "rename a field of that type, with no tag")
		if slices.Contains(os.Args, "--"+name) {
			build = renamed
		}
	}
	stream.Main("till", build)
}

func till[Record, State, Commit money](job *stream.Job) {
	records := stream.Map(stream.Read(job, "ids", feed.Source), func(id int64) Record { return newMoney[Record](id, ledger.EventOf(id).Amount) })
	accounts := stream.KeyBy(records, func(r Record) string {
		id, _ := r.parts()
		return ledger.EventOf(id).Account
	})
	lines := stream.Process(accounts, "book", book[Record, State, Commit])
	if *union {
		lines = stream.Union(lines, stream.Filter(lines, func(ledger.Line) bool { return false }))
	}
	stream.MapAsync(lines, "ask", func(_ context.Context, line ledger.Line) (ledger.Line, error) {
		block("call")
		return line, nil
	}, stream.Concurrency(2)).Write("out", file.JSONSink[ledger.Line](filepath.Join(feed.Dir, "out")))
}

func book[Record, State, Commit money](s *stream.Scope[string], emit func(ledger.Line)) func(Record) error {
	var options []stream.StateOption
	if *blockIn == "migration" {
		options = append(options, stream.MigrateFrom(func(old cents) (State, error) {
			block("migration")
			return newMoney[State](old.parts()), nil
		}))
	}
	balance := stream.NewValue[State](s, "balance", options...)
	commits := stream.NewCommits(s, func(context.Context, Commit) error {
		block("commit")
		return nil
	})
	s.OnCheckpoint(func(c stream.Checkpoint) error { return commits.Add(c, newMoney[Commit](1, 1)) })
	s.OnOpen(func(context.Context) error {
		block("open")
		return nil
	})
	return func(r Record) error {
		block("handler")
		id, amount := r.parts()
		stored, _ := balance.Get()
		_, sum := stored.parts()
		balance.Set(newMoney[State](id, sum+amount))
		emit(ledger.Line{ID: id, Balance: sum + amount})
		return nil
	}
}
