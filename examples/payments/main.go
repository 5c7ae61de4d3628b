// Payments reads payments from Kafka, drops repeats, and keeps each account's
// totals by the hour in Postgres.
//
//	psql shop --file examples/payments/schema.sql
//	weir submit ./examples/payments -- --brokers kafka:9092 --database postgres://weir@db/shop --password shop
//
// A payment looks like this:
//
//	{"id": "p-1", "account": "ada", "cents": 1250, "at": "2026-03-01T09:30:00Z"}
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/connector/postgres"
	"github.com/weirstream/weir/stream"
)

// Payment is a message of the topic, and a row of late_payments.
type Payment struct {
	ID      string    `json:"id"`
	Account string    `json:"account"`
	Cents   int64     `json:"cents"`
	At      time.Time `json:"at"`
}

// Sum is what an hour's payments add up to.
type Sum struct{ Payments, Cents int64 }

// Total is a row of hourly_totals.
type Total struct {
	Account string
	Hour    time.Time
	Sum
}

const (
	// An hour's total is written once payments are this far past its end.
	disorder = time.Minute
	// For this long after that, a straggler still corrects the total.
	lateness = 24 * time.Hour
)

type settings struct {
	brokers, topic, database, password string
}

func main() {
	var s settings
	flag.StringVar(&s.brokers, "brokers", "", "Kafka's addresses, with commas between them")
	flag.StringVar(&s.topic, "topic", "payments", "the topic to read")
	flag.StringVar(&s.database, "database", "", "the database's URL, with no password")
	flag.StringVar(&s.password, "password", "", "the name of the secret that holds the database's password")
	stream.Main("payments", s.build)
}

func (s *settings) build(job *stream.Job) {
	unreadable, late := stream.NewSide[stream.Reject](job), stream.NewSide[Payment](job)
	topic := kafka.Input{Cluster: kafka.Cluster{Brokers: []string{s.brokers}}, Topics: []string{s.topic}}
	payments := stream.Read(job, "payments", kafka.Source(topic, kafka.Format[Payment]{Decode: decode}), stream.RejectsTo(unreadable)).
		WithEventTime(func(p Payment) time.Time { return p.At }, stream.MaxDisorder(disorder), stream.IdleAfter(time.Minute))

	// An id is remembered for as long as its hour can change.
	byID := stream.KeyBy(payments, func(p Payment) string { return p.ID })
	unique := stream.Deduplicate(byID, "unique", stream.EventTimeTTL(time.Hour+lateness))

	hours := stream.KeyBy(unique, func(p Payment) string { return p.Account }).
		Window(stream.Tumbling(time.Hour).AllowLateness(lateness)).LateTo(late)
	totals := stream.Map(stream.AggregateWindows(hours, "hours", add, nil), func(w stream.Window[string, Sum]) Total {
		return Total{w.Key, w.Start, w.Value}
	})

	postgres.Upsert(totals, "totals", s.table("hourly_totals"), "account", "hour")
	postgres.Upsert(late.Stream(), "late", s.table("late_payments"), "id")
	unreadable.Stream().Write("unreadable", postgres.Append[stream.Reject](s.table("unreadable_payments")))
}

func (s *settings) table(name string) postgres.Table {
	return postgres.Table{URL: s.database, Password: stream.Secret(s.password), Name: name, Rejects: "refused_rows"}
}

func add(sum Sum, p Payment) Sum { return Sum{sum.Payments + 1, sum.Cents + p.Cents} }

func decode(message *kgo.Record) (p Payment, err error) {
	switch err := json.Unmarshal(message.Value, &p); {
	case err != nil:
		return p, err
	case p.ID == "" || p.Account == "" || p.At.IsZero():
		return p, errors.New("a payment needs an id, an account and a time")
	case p.At.After(message.Timestamp.Add(time.Hour)):
		// One wrong date would otherwise close every hour before it.
		return p, errors.New("the payment is dated after it was sent")
	}
	return p, nil
}
