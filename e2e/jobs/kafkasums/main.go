// Command kafkasums reads deposits from one Kafka topic, and writes each account's running balance to another.
package main

import (
	"flag"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/stream"
)

type entry struct {
	Account string
	Cents   int64
}

func main() {
	brokers, in, out := flag.String("brokers", "", "Kafka's addresses"), flag.String("in", "", "deposits"), flag.String("out", "", "balances")
	timeout := flag.Duration("transaction-timeout", 40*time.Second, "how long a transaction may take")
	stream.Main("kafkasums", func(job *stream.Job) {
		cluster := kafka.Cluster{Brokers: []string{*brokers}, Options: []kgo.Opt{kgo.TransactionTimeout(*timeout)}}
		account := func(e entry) string { return e.Account }
		deposits := stream.Read(job, "deposits", kafka.Source(kafka.Input{Cluster: cluster, Topics: []string{*in}}, kafka.JSON[entry]()))
		balances := stream.Process(stream.KeyBy(deposits, account), "sum", sum)
		balances.Write("balances", kafka.Sink(kafka.Output{Cluster: cluster, Topic: *out}, kafka.JSON[entry]().WithKey(account)))
	})
}

func sum(s *stream.Scope[string], emit func(entry)) func(entry) error {
	balance := stream.NewValue[int64](s, "balance")
	return func(deposit entry) error {
		cents, _ := balance.Get()
		balance.Set(cents + deposit.Cents)
		emit(entry{deposit.Account, cents + deposit.Cents})
		return nil
	}
}
