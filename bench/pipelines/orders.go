package main

import (
	"time"

	"github.com/weirstream/weir/stream"
)

type order struct {
	ID       string    `json:"order_id"`
	Customer string    `json:"customer_id"`
	Placed   time.Time `json:"placed_at"`
	Currency string    `json:"currency"`
	Address  address   `json:"address"`
	Items    []item    `json:"items"`
	Coupon   *string   `json:"coupon"`
}

type address struct {
	Street  string `json:"street"`
	City    string `json:"city"`
	Zip     string `json:"zip"`
	Country string `json:"country"`
}

type item struct {
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
	Cents    int64  `json:"cents"`
}

type customer struct {
	Orders, Spent       int64
	LastOrder, LastCity string
}

type receipt struct {
	Order    string    `json:"order_id"`
	Customer string    `json:"customer_id"`
	Placed   time.Time `json:"placed_at"`
	Cents    int64     `json:"cents"`
	Coupon   *string   `json:"coupon"`
	Orders   int64     `json:"orders"`
	Spent    int64     `json:"spent"`
	Previous string    `json:"previous_order"`
	Moved    bool      `json:"moved"`
}

// orders writes a receipt for each order, with its customer's totals so far.
func orders(job *stream.Job, at ends) {
	byCustomer := stream.KeyBy(read[order](job, at), func(o order) string { return o.Customer })
	receipts := stream.Process(byCustomer, "customers", func(s *stream.Scope[string], emit func(receipt)) func(order) error {
		customers := stream.NewValue[customer](s, "customer")
		return func(o order) error {
			var cents int64
			for _, it := range o.Items {
				cents += int64(it.Quantity) * it.Cents
			}
			before, known := customers.Get()
			after := customer{Orders: before.Orders + 1, Spent: before.Spent + cents, LastOrder: o.ID, LastCity: o.Address.City}
			customers.Set(after)
			emit(receipt{
				Order: o.ID, Customer: o.Customer, Placed: o.Placed, Cents: cents, Coupon: o.Coupon,
				Orders: after.Orders, Spent: after.Spent, Previous: before.LastOrder, Moved: known && before.LastCity != after.LastCity,
			})
			return nil
		}
	})
	write(receipts, at, func(r receipt) string { return r.Customer })
}
