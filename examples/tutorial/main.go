// This job adds up each shop's orders by the hour.
package main

import (
	"flag"
	"time"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/stream"
)

// Order is a line of the input.
type Order struct {
	ID    string    `json:"id"`
	Shop  string    `json:"shop"`
	Cents int64     `json:"cents"`
	At    time.Time `json:"at"`
}

// Takings is a shop's cents in one hour.
type Takings = stream.Window[string, int64]

var (
	input  = flag.String("input", "orders.jsonl", "the file of orders")
	output = flag.String("output", "out", "the folder for takings/ and late/")
	follow = flag.Bool("follow", false, "keep reading as the file grows")
)

func main() { stream.Main("takings", build) }

func build(job *stream.Job) {
	var options []file.Option
	if *follow {
		options = append(options, file.Follow(time.Second))
	}
	orders := stream.Read(job, "orders", file.JSON[Order](*input, options...)).
		WithEventTime(func(o Order) time.Time { return o.At }, stream.MaxDisorder(time.Minute))

	byID := stream.KeyBy(orders, func(o Order) string { return o.ID })
	unique := stream.Deduplicate(byID, "unique", stream.EventTimeTTL(24*time.Hour))

	late := stream.NewSide[Order](job)
	byShop := stream.KeyBy(unique, func(o Order) string { return o.Shop })
	hours := byShop.Window(stream.Tumbling(time.Hour)).LateTo(late)
	takings := stream.SumWindows(hours, "sum", func(o Order) int64 { return o.Cents })

	takings.Write("takings", file.JSONSink[Takings](*output+"/takings"))
	late.Stream().Write("late", file.JSONSink[Order](*output+"/late"))
}
