package postgres_test

import (
	"time"

	"github.com/weirstream/weir/connector/postgres"
	"github.com/weirstream/weir/stream"
)

func ExampleAppend() {
	type Order struct {
		ID       int64
		PlacedAt time.Time // goes to placed_at
		Coupon   *string   // nil is NULL
		Cents    int64     `db:"amount"`
	}
	var orders stream.Stream[Order] // from stream.Read
	orders.Write("orders", postgres.Append[Order](postgres.Table{
		URL:      "postgres://weir@db/shop?sslmode=verify-full",
		Password: "shop",
		Name:     "orders",
		Rejects:  "refused_orders",
	}))
}

func ExampleUpsert() {
	type Stock struct {
		Store, Item string
		Left        int
	}
	var stock stream.Stream[Stock] // from stream.Process
	table := postgres.Table{URL: "postgres://weir@db/shop", Password: "shop", Name: "stock"}
	postgres.Upsert(stock, "stock", table, "store", "item")
}
