package cdc_test

import (
	"github.com/weirstream/weir/connector/postgres"
	"github.com/weirstream/weir/connector/postgres/cdc"
	"github.com/weirstream/weir/stream"
)

// This job keeps a table in one database equal to a table in another.
func ExampleSource() {
	type Customer struct {
		ID    int64
		Name  string
		Email *string // nil is NULL
	}
	stream.Main("customers", func(job *stream.Job) {
		from := cdc.Table{URL: "postgres://weir@db/shop", Password: "shop", Name: "customers", Slot: "weir_customers"}
		changes := stream.Read(job, "customers", cdc.Source[Customer](from))
		to := postgres.Table{URL: "postgres://weir@warehouse/reports", Password: "reports", Name: "customers"}
		postgres.Apply(changes, "copy", to, "id")
	})
}
