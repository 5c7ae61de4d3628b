package kafka_test

import (
	"flag"

	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/stream"
)

func Example() {
	type Payment struct {
		Account string
		Cents   int64
	}
	brokers := flag.String("brokers", "", "Kafka's addresses, with commas between them")
	stream.Main("large-payments", func(job *stream.Job) {
		cluster := kafka.Cluster{
			Brokers: []string{*brokers},
			TLS:     &kafka.TLS{},
			SASL:    &kafka.SASL{Mechanism: kafka.ScramSHA512, User: "weir", Password: "kafka-password"},
		}
		format := kafka.JSON[Payment]().WithKey(func(p Payment) string { return p.Account })

		payments := stream.Read(job, "payments", kafka.Source(kafka.Input{Cluster: cluster, Topics: []string{"payments"}}, format))
		large := stream.Filter(payments, func(p Payment) bool { return p.Cents >= 1_000_000 })
		large.Write("large", kafka.Sink(kafka.Output{Cluster: cluster, Topic: "large-payments"}, format))
	})
}
