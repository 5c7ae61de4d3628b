package expected

import (
	"strconv"
	"time"
)

type order struct {
	ID       string    `json:"order_id" avro:"order_id"`
	Customer string    `json:"customer_id" avro:"customer_id"`
	Placed   time.Time `json:"placed_at" avro:"placed_at"`
	Currency string    `json:"currency" avro:"currency"`
	Address  address   `json:"address" avro:"address"`
	Items    []item    `json:"items" avro:"items"`
	Coupon   *string   `json:"coupon" avro:"coupon"`
	// Channel is not in the engines' types.
	Channel string `json:"channel" avro:"channel"`
}

type address struct {
	Street  string `json:"street" avro:"street"`
	City    string `json:"city" avro:"city"`
	Zip     string `json:"zip" avro:"zip"`
	Country string `json:"country" avro:"country"`
}

type item struct {
	SKU      string `json:"sku" avro:"sku"`
	Quantity int64  `json:"quantity" avro:"quantity"`
	Cents    int64  `json:"cents" avro:"cents"`
}

var (
	firstOrder = time.Date(2026, 3, 14, 8, 30, 0, 0, time.UTC)
	currencies = []string{"EUR", "USD", "GBP"}
	streets    = []string{"High Street", "Station Road", "Mill Lane", "Park Avenue", "Canal Walk"}
	cities     = []string{"Amsterdam", "Berlin", "Chicago", "Dublin", "Lisbon", "Manchester", "Oslo", "Toronto"}
	countries  = []string{"NL", "DE", "US", "IE", "PT", "GB", "NO", "CA"}
	coupons    = []string{"SPRING10", "WELCOME", "FREESHIP"}
	channels   = []string{"web", "android", "ios"}
)

func newOrder(i, keys uint64) order {
	d := diceFor(i)
	place := d.roll(len(cities))
	o := order{
		ID:       idOf(i),
		Customer: "cust-" + strconv.FormatUint(1_000_000+keyOf(i, keys), 10),
		Placed:   firstOrder.Add(time.Duration(i) * time.Millisecond),
		Currency: d.pick(currencies),
		Address: address{
			Street: strconv.Itoa(1+d.roll(300)) + " " + d.pick(streets), City: cities[place],
			Zip: strconv.Itoa(10_000 + d.roll(90_000)), Country: countries[place],
		},
		Items:   make([]item, 1+d.roll(3)),
		Channel: d.pick(channels),
	}
	for n := range o.Items {
		o.Items[n] = item{"SKU-" + strconv.Itoa(10_000+d.roll(90_000)), int64(1 + d.roll(5)), int64(99 + d.roll(20_000))}
	}
	if d.roll(4) == 0 {
		o.Coupon = new(d.pick(coupons))
	}
	return o
}

type customer struct {
	orders              uint64
	spent               int64
	lastOrder, lastCity string
}

type receipt struct {
	Order    string    `json:"order_id"`
	Customer string    `json:"customer_id"`
	Placed   time.Time `json:"placed_at"`
	Cents    int64     `json:"cents"`
	Coupon   literal   `json:"coupon"`
	Orders   uint64    `json:"orders"`
	Spent    int64     `json:"spent"`
	Previous string    `json:"previous_order"`
	Moved    bool      `json:"moved"`
}

func (r receipt) origin() (string, uint64) { return r.Order, r.Orders }

// A literal is a JSON value as it was written, so null differs from an empty string and from no value.
type literal string

func (l *literal) UnmarshalJSON(text []byte) error {
	*l = literal(text)
	return nil
}

func (c *customer) add(o order) receipt {
	r := receipt{Order: o.ID, Customer: o.Customer, Placed: o.Placed, Coupon: "null", Previous: c.lastOrder}
	for _, it := range o.Items {
		r.Cents += it.Quantity * it.Cents
	}
	if o.Coupon != nil {
		r.Coupon = literal(strconv.Quote(*o.Coupon))
	}
	r.Moved = c.orders > 0 && c.lastCity != o.Address.City
	*c = customer{c.orders + 1, c.spent + r.Cents, o.ID, o.Address.City}
	r.Orders, r.Spent = c.orders, c.spent
	return r
}
