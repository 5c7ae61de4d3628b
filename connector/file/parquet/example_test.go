package parquet_test

import (
	"time"

	"github.com/shopspring/decimal"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/connector/file/parquet"
	"github.com/weirstream/weir/stream"
)

// A job sorts the orders in a bucket into a folder for each day.
func Example() {
	type Order struct {
		ID     int64           `json:"id"`
		Placed time.Time       `json:"placed"`
		Total  decimal.Decimal `parquet:"total,decimal(12,2)"`
		Coupon *string         `parquet:"coupon,optional"`
	}
	stream.Main("orders", func(job *stream.Job) {
		stream.Read(job, "orders", parquet.Source[Order]("s3://shop/incoming")).
			WithEventTime(func(o Order) time.Time { return o.Placed }, stream.MaxDisorder(time.Hour)).
			Write("archive", parquet.Sink("s3://shop/orders", file.ByTime[Order]("day=2006-01-02", time.UTC)))
	})
}
