// Orders reads orders from Kafka as Avro, and looks up each one's customer in a live copy of a
// Postgres table. It archives the result as Parquet by day, and keeps each day's totals in Postgres.
//
//	psql shop --file examples/orders/schema.sql
//	weir submit ./examples/orders -- --brokers kafka:9092 --registry http://registry:8081 \
//		--database postgres://weir@db/shop --password shop --archive /data/sales
//
// The orders have the schema in order.avsc, or any other that has those fields.
// The server needs wal_level=logical, and the user the right to replicate: see docs/guides/postgres.md.
package main

import (
	"flag"
	"time"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/connector/file/parquet"
	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/connector/kafka/registry"
	"github.com/weirstream/weir/connector/postgres"
	"github.com/weirstream/weir/connector/postgres/cdc"
	"github.com/weirstream/weir/format/avro"
	"github.com/weirstream/weir/stream"
)

// Order is a message of the topic.
type Order struct {
	ID         int64     `json:"id"`
	CustomerID int64     `json:"customer_id"`
	Cents      int64     `json:"cents"`
	PlacedAt   time.Time `json:"placed_at"`
}

// Customer is a row of customers.
type Customer struct {
	ID            int64
	Name, Country string
}

// Sale is a row of the archive: an order, and its customer at the time that the job read it.
type Sale struct {
	Order
	Customer string `json:"customer"`
	Country  string `json:"country"`
}

// Market is what the totals go by. Midnight is the start of a day in UTC, as a Unix time.
type Market struct {
	Midnight int64
	Country  string
}

// Sum is what a market's orders add up to.
type Sum struct{ Orders, Cents int64 }

// Total is a row of daily_totals.
type Total struct {
	Day     time.Time
	Country string
	Sum
}

type settings struct {
	brokers, topic, registry, database, password, slot, archive string
}

func main() {
	var s settings
	flag.StringVar(&s.brokers, "brokers", "", "Kafka's addresses, with commas between them")
	flag.StringVar(&s.topic, "topic", "orders", "the topic to read")
	flag.StringVar(&s.registry, "registry", "", "the schema registry's URL")
	flag.StringVar(&s.database, "database", "", "the database's URL, with no password")
	flag.StringVar(&s.password, "password", "", "the name of the secret that holds the database's password")
	flag.StringVar(&s.slot, "slot", "orders_customers", "the replication slot to create")
	flag.StringVar(&s.archive, "archive", "", "the folder or S3 address for the Parquet files")
	stream.Main("orders", s.build)
}

func (s *settings) build(job *stream.Job) {
	topic := kafka.Input{Cluster: kafka.Cluster{Brokers: []string{s.brokers}}, Topics: []string{s.topic}}
	format := registry.Values(registry.Registry{URL: s.registry}, avro.Format[Order]())
	orders := stream.Read(job, "orders", kafka.Source(topic, format)).
		WithEventTime(func(o Order) time.Time { return o.PlacedAt }, stream.MaxDisorder(time.Minute), stream.IdleAfter(time.Minute))

	password := stream.Secret(s.password)
	customers := stream.Read(job, "customers", cdc.Source[Customer](cdc.Table{URL: s.database, Password: password, Name: "customers", Slot: s.slot}))

	// No order is read until the first copy of the customers is in.
	byCustomer := stream.Join(
		stream.KeyBy(orders, func(o Order) int64 { return o.CustomerID }),
		stream.KeyBy(customers, func(c stream.Change[Customer]) int64 { return c.Row.ID }))
	sales := stream.Map(stream.Lookup(byCustomer, "customer", stream.KeepForever()), saleOf)

	sales.Write("archive", parquet.Sink(s.archive, file.ByTime[Sale]("day=2006-01-02", time.UTC)))

	totals := stream.Map(stream.Aggregate(stream.KeyBy(sales, marketOf), "sums", add), totalOf)
	postgres.Upsert(totals, "totals", postgres.Table{URL: s.database, Password: password, Name: "daily_totals"}, "day", "country")
}

// saleOf keeps an order whose customer is deleted, or is so new that the job has not read it yet.
func saleOf(joined stream.Pair[Order, *Customer]) Sale {
	if joined.Right == nil {
		return Sale{Order: joined.Left, Country: "unknown"}
	}
	return Sale{joined.Left, joined.Right.Name, joined.Right.Country}
}

func marketOf(s Sale) Market { return Market{s.PlacedAt.Truncate(24 * time.Hour).Unix(), s.Country} }

func add(sum Sum, s Sale) Sum { return Sum{sum.Orders + 1, sum.Cents + s.Cents} }

func totalOf(t stream.Total[Market, Sum]) Total {
	return Total{time.Unix(t.Key.Midnight, 0).UTC(), t.Key.Country, t.Value}
}
