package formats

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// reading is small and flat.
type reading struct {
	Sensor string    `json:"sensor"`
	At     time.Time `json:"at"`
	Count  int64     `json:"count"`
	Value  float64   `json:"value"`
	Valid  bool      `json:"valid"`
}

// article is large and flat.
type article struct {
	ID    int64     `json:"id"`
	At    time.Time `json:"at"`
	Title string    `json:"title"`
	Body  string    `json:"body"`
	Score float64   `json:"score"`
}

// order is nested. It is small or large by the number of its items.
type order struct {
	ID       string    `json:"order_id" parquet:"order_id"`
	Customer string    `json:"customer_id" parquet:"customer_id"`
	Placed   time.Time `json:"placed_at" parquet:"placed_at"`
	Address  address   `json:"address"`
	Items    []item    `json:"items"`
	Coupon   *string   `json:"coupon"`
	Channel  string    `json:"channel"`
}

type address struct {
	Street string `json:"street"`
	City   string `json:"city"`
	Zip    string `json:"zip"`
}

type item struct {
	SKU      string  `json:"sku"`
	Quantity int     `json:"quantity"`
	Price    float64 `json:"price"`
}

// trace is made of maps, and of floats that have all their digits.
type trace struct {
	Labels map[string]string `json:"labels"`
	Extra  map[string]any    `json:"extra"`
	Points []float64         `json:"points"`
}

func someTime(r *rand.Rand) time.Time { return time.UnixMilli(1773477000000 + r.Int64N(1e9)).UTC() }
func somePrice(r *rand.Rand) float64  { return float64(r.IntN(100_000)) / 100 }

// prose returns about so many bytes of words. A few of them need quotes or escapes, or are not ASCII.
func prose(r *rand.Rand, size int) string {
	var text strings.Builder
	for text.Len() < size {
		if r.IntN(50) == 0 {
			text.WriteString([]string{`"quoted"`, "café", "so,"}[r.IntN(3)])
		} else {
			text.WriteString([]string{"the", "stream", "of", "records", "goes", "over", "a", "weir", "exactly", "once"}[r.IntN(10)])
		}
		text.WriteByte(' ')
	}
	return text.String()
}

func shortLine(r *rand.Rand) string { return prose(r, 60) }
func longLine(r *rand.Rand) string  { return prose(r, 4000) }

func newReading(r *rand.Rand) reading {
	return reading{fmt.Sprint("sensor-", r.IntN(1000)), someTime(r), r.Int64N(1e6), somePrice(r), r.IntN(2) == 0}
}

func newArticle(r *rand.Rand) article {
	return article{r.Int64N(1e12), someTime(r), prose(r, 50), prose(r, 4000), somePrice(r)}
}

func smallOrder(r *rand.Rand) order { return newOrder(r, 1+r.IntN(3)) }
func largeOrder(r *rand.Rand) order { return newOrder(r, 50+r.IntN(100)) }

func newOrder(r *rand.Rand, items int) order {
	o := order{
		ID: fmt.Sprintf("order-%012d", r.Int64N(1e12)), Customer: fmt.Sprintf("customer-%07d", r.IntN(500_000)), Placed: someTime(r),
		Address: address{fmt.Sprint(r.IntN(9999), " Mill Street"), "Springfield", fmt.Sprintf("%05d", r.IntN(1e5))}, Channel: "web",
	}
	for range items {
		o.Items = append(o.Items, item{fmt.Sprintf("sku-%06d", r.IntN(1e6)), 1 + r.IntN(9), somePrice(r)})
	}
	if r.IntN(4) == 0 {
		o.Coupon = new("SPRING")
	}
	return o
}

func newTrace(r *rand.Rand) trace {
	return trace{
		Labels: map[string]string{"host": fmt.Sprint("host-", r.IntN(100)), "zone": "north", "service": "checkout"},
		Extra:  map[string]any{"status": float64(r.IntN(600)), "cached": r.IntN(2) == 0, "path": []any{"edge", "api"}},
		Points: []float64{r.Float64(), r.Float64(), r.NormFloat64(), r.NormFloat64()},
	}
}
