package expected

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

const someOrders, someCustomers = 200, 10

// receipts handles the orders from last to first, which is as right as any other order.
func receipts(t *testing.T) (lines [][]byte) {
	customers := map[string]customer{}
	for i := range uint64(someOrders) {
		o := newOrder(someOrders-1-i, someCustomers)
		c := customers[o.Customer]
		r := c.add(o)
		customers[o.Customer] = c
		line, err := json.Marshal(struct {
			receipt
			Coupon *string `json:"coupon"`
		}{r, o.Coupon})
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestCheckTakesOnlyTheRightOutput(t *testing.T) {
	right := receipts(t)
	check := func(lines [][]byte) error {
		return Pipelines["orders"].Check(someOrders, someCustomers, slices.Values(lines))
	}
	if err := check(right); err != nil {
		t.Fatal(err)
	}
	changed := func(from, to string) [][]byte {
		lines := slices.Clone(right)
		i := slices.IndexFunc(lines, func(line []byte) bool { return bytes.Contains(line, []byte(from)) })
		lines[i] = bytes.Replace(lines[i], []byte(from), []byte(to), 1)
		return lines
	}
	for name, c := range map[string]struct {
		lines [][]byte
		want  string
	}{
		"a lost line":         {right[1:], "199 lines for 200"},
		"a repeated line":     {append(slices.Clone(right), right[0]), "two lines"},
		"a line cut short":    {changed(`}`, ``), "unexpected end"},
		"an unknown record":   {changed(`"order_id":"0`, `"order_id":"f`), "no record has"},
		"lost state":          {changed(`"orders":2,`, `"orders":1,`), "both have turn 1"},
		"a count too high":    {changed(`"orders":2,`, `"orders":200,`), "has turn 200"},
		"a wrong sum":         {changed(`"spent":`, `"spent":1`), "differs"},
		"a wrong stored text": {changed(`"previous_order":"0`, `"previous_order":"1`), "differs"},
		"a wrong time":        {changed(`T08:`, `T09:`), "differs"},
		"empty text for null": {changed(`null`, `""`), "differs"},
	} {
		if err := check(c.lines); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestInputsHaveTheirStatedSizes(t *testing.T) {
	const records = 1000
	for name, want := range map[string]int{"orders": 330, "readings": 600} {
		size := 0
		for i := range uint64(records) {
			line, err := Pipelines[name].Input(i, 500_000)
			if err != nil {
				t.Fatal(err)
			}
			size += len(line)
		}
		if mean := size / records; mean < want-10 || mean > want+10 {
			t.Errorf("%s have %d bytes on average, want about %d", name, mean, want)
		}
	}
}
