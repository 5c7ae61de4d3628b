// Mirror is the job of the Postgres source's tests on real processes. It keeps
// the table "mirror" equal to the table "t", and appends each change to "history".
package main

import (
	"flag"
	"time"

	"github.com/weirstream/weir/connector/postgres"
	"github.com/weirstream/weir/connector/postgres/cdc"
	"github.com/weirstream/weir/stream"
)

type item struct {
	Shelf       string
	ID, Version int64
}

// Change is a row of the history. N counts the changes of a key.
type Change struct {
	Shelf          string
	ID, Version, N int64
	Deleted        bool
}

func main() {
	database, password := flag.String("database", "", "a URL"), flag.String("password", "", "the name of a secret")
	slot := flag.String("slot", "", "the replication slot")
	limit := flag.Int("limit", 0, "how many changes an attempt takes before it slows down, if any")
	stream.Main("mirror", func(job *stream.Job) {
		table := func(name string) postgres.Table {
			return postgres.Table{URL: *database, Password: stream.Secret(*password), Name: name}
		}
		taken := 0
		changes := stream.Read(job, "t", cdc.Source[item](cdc.Table{URL: *database, Password: stream.Secret(*password), Name: "t", Slot: *slot}))
		changes = stream.Map(changes, func(c stream.Change[item]) stream.Change[item] {
			taken++
			if *limit > 0 && taken > *limit {
				time.Sleep(20 * time.Millisecond)
			}
			return c
		})
		postgres.Apply(changes, "mirror", table("mirror"), "shelf", "id")
		byID := stream.KeyBy(changes, func(c stream.Change[item]) int64 { return c.Row.ID })
		stream.Process(byID, "number", number).Write("history", postgres.Append[Change](table("history")))
	})
}

func number(s *stream.Scope[int64], emit func(Change)) func(stream.Change[item]) error {
	count := stream.NewValue[int64](s, "count")
	return func(c stream.Change[item]) error {
		n, _ := count.Get()
		count.Set(n + 1)
		emit(Change{c.Row.Shelf, c.Row.ID, c.Row.Version, n, c.Deleted})
		return nil
	}
}
