package main

import (
	"fmt"
	"time"

	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/stream"
)

type order struct {
	Customer, Product string
	Cents             int64
	At                time.Time
}

type account struct{ Orders, Cents int64 }

// shop has a graph worth drawing: two sources, a branch, and a step that cannot keep up.
func shop(job *stream.Job) {
	read := func(id string, perSecond float64) stream.Stream[order] {
		return stream.Read(job, id, generator.Paced(generator.Endless, perSecond, func(i uint64, due time.Time) order {
			return order{fmt.Sprint("customer-", i%5000), fmt.Sprint("product-", i%300), int64(i % 9000), due}
		})).WithEventTime(func(o order) time.Time { return o.At }, stream.MaxDisorder(time.Second))
	}
	orders := stream.Union(read("web-orders", 9000), read("till-orders", 3000))
	booked := stream.Process(stream.KeyBy(orders, func(o order) string { return o.Customer }), "accounts", book)
	stream.Reduce(stream.KeyBy(booked, func(o order) string { return o.Product }), "bestsellers", func(sum, o order) order {
		sum.Cents += o.Cents
		return sum
	}).Write("ranking", discard)
	stream.ProcessUnkeyed(stream.Rebalance(booked), "fraud-check", func(s *stream.Subtask, emit func(order)) func(order) error {
		flagged := s.Counter("flagged")
		return func(o order) error {
			if o.Cents%5 == 0 {
				time.Sleep(time.Millisecond)
				flagged.Add(1)
				emit(o)
			}
			return nil
		}
	}).Write("alerts", discard)
}

func book(s *stream.Scope[string], emit func(order)) func(order) error {
	accounts := stream.NewValue[account](s, "account")
	return func(o order) error {
		a, _ := accounts.Get()
		accounts.Set(account{a.Orders + 1, a.Cents + o.Cents})
		emit(o)
		return nil
	}
}
