// Balances is the job of the Postgres connector's tests on real processes. It
// reads transfers from Kafka, appends each with its account's new balance to one
// table, and upserts that balance into another.
package main

import (
	"flag"

	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/connector/postgres"
	"github.com/weirstream/weir/stream"
)

type transfer struct{ ID, Account, Cents int64 }

type entry struct{ ID, Account, Balance int64 }

func main() {
	brokers, topic := flag.String("brokers", "", "Kafka's addresses"), flag.String("topic", "", "the transfers")
	database, password := flag.String("database", "", "a URL"), flag.String("password", "", "the name of a secret")
	stream.Main("balances", func(job *stream.Job) {
		table := func(name string) postgres.Table {
			return postgres.Table{URL: *database, Password: stream.Secret(*password), Name: name}
		}
		input := kafka.Input{Cluster: kafka.Cluster{Brokers: []string{*brokers}}, Topics: []string{*topic}}
		transfers := stream.Read(job, "transfers", kafka.Source(input, kafka.JSON[transfer]()))
		entries := stream.Process(stream.KeyBy(transfers, func(t transfer) int64 { return t.Account }), "book", book)
		entries.Write("entries", postgres.Append[entry](table("entries")))
		postgres.Upsert(entries, "balances", table("balances"), "account")
	})
}

func book(s *stream.Scope[int64], emit func(entry)) func(transfer) error {
	balance := stream.NewValue[int64](s, "balance")
	return func(t transfer) error {
		cents, _ := balance.Get()
		balance.Set(cents + t.Cents)
		emit(entry{t.ID, t.Account, cents + t.Cents})
		return nil
	}
}
