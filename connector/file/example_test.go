package file_test

import (
	"time"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/stream"
)

// A job turns the CSV files that arrive in a bucket into JSON Lines, in a folder
// for each day. Rows that it cannot read go to a folder of their own.
func Example() {
	type Order struct {
		ID     int64 `csv:"order id"`
		Placed time.Time
		Amount float64
		Coupon *string `csv:",optional"`
	}
	stream.Main("orders", func(job *stream.Job) {
		rejects := stream.NewSide[stream.Reject](job)
		orders := stream.Read(job, "orders", file.CSV[Order]("s3://shop/incoming", file.Watch(time.Minute)), stream.RejectsTo(rejects))

		byDay := file.ByFolder(func(o Order) string { return o.Placed.Format("2006/01/02") })
		orders.Write("archive", file.JSONSink("s3://shop/orders", byDay))
		rejects.Stream().Write("rejects", file.JSONSink[stream.Reject]("s3://shop/rejects"))
	})
}
