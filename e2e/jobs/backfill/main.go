// Command backfill sums deposits by the hour. It reads those from before a time from files, and the later ones from Kafka.
//
// With --load it is a loader with no event time instead, for the job that keeps totals.
package main

import (
	"flag"
	"time"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/stream"
)

type deposit struct {
	Account string
	Cents   int64
	At      time.Time
}

var (
	load    = flag.String("load", "", "a file of opening totals")
	history = flag.String("history", "", "a folder of earlier deposits")
	brokers = flag.String("brokers", "", "Kafka's address")
	topic   = flag.String("topic", "", "the topic of deposits")
	output  = flag.String("output", "", "a folder for the sums")
	cutover = time.Date(2020, time.January, 1, 1, 30, 0, 0, time.UTC)
)

func account(d deposit) string { return d.Account }

func at(d deposit) time.Time { return d.At }

func main() {
	stream.Main("backfill", func(job *stream.Job) {
		if *load != "" {
			stream.Process(stream.KeyBy(stream.Read(job, "openings", file.JSON[deposit](*load)), account), "total", total)
			return
		}
		in := kafka.Input{Cluster: kafka.Cluster{Brokers: []string{*brokers}}, Topics: []string{*topic}, Start: kafka.At(cutover)}
		deposits := stream.Read(job, "live", kafka.Source(in, kafka.JSON[deposit]())).WithEventTime(at)
		if *history != "" {
			deposits = stream.Union(deposits, stream.Read(job, "history", file.JSON[deposit](*history)).WithEventTime(at))
		}
		byAccount := stream.KeyBy(deposits, account)
		stream.Process(byAccount, "total", total)
		hourly := stream.SumWindows(byAccount.Window(stream.Tumbling(time.Hour)).DropLate(), "hourly", func(d deposit) int64 { return d.Cents })
		hourly.Write("sums", file.JSONSink[stream.Window[string, int64]](*output))
	})
}

func total(s *stream.Scope[string], _ func(struct{})) func(deposit) error {
	cents := stream.NewValue[int64](s, "cents")
	return func(d deposit) error {
		sum, _ := cents.Get()
		cents.Set(sum + d.Cents)
		return nil
	}
}
