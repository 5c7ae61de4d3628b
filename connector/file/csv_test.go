package file

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/stream"
)

type order struct {
	OrderID  int
	Customer string
	Amount   float64 `json:"amount_eur"`
	Placed   time.Time
	Paid     *bool
	Note     string `csv:",optional"`
}

const cleanOrders = "order_id,customer,amount_eur,placed,paid\n1,Zoë,12.5,2026-03-14,true\n2,\"two \"\"big\"\"\nlines\",-3,2026-03-15 08:30:00,\n"

var orders = []order{
	{1, "Zoë", 12.5, time.Date(2026, 3, 14, 0, 0, 0, 0, time.UTC), new(true), ""},
	{2, "two \"big\"\nlines", -3, time.Date(2026, 3, 15, 8, 30, 0, 0, time.UTC), nil, ""},
}

func TestCSVReadsTheSameHoweverItIsSaved(t *testing.T) {
	check := func(name string, save func(string) string) {
		t.Run(name, func(t *testing.T) {
			got, rejects, err := readAll(t, CSV[order], save(cleanOrders))
			must(t, err)
			equal(t, rejects, nil)
			want := slices.Clone(orders)
			if end, ok := map[string]string{"CR LF": "\r\n", "CR": "\r"}[name]; ok {
				want[1].Customer = strings.ReplaceAll(want[1].Customer, "\n", end) // A cell keeps its line ends.
			}
			equal(t, got, want)
		})
	}
	for name, save := range savings {
		check(name, save)
	}
	check("tabs", replacing(",", "\t"))
	check("bars", replacing(",", "|"))
	check("German", replacing(",", ";", "12.5", "12,50", "2026-03-14", "14.03.2026"))
	check("American", replacing("2026-03-14", "3/14/2026", "2026-03-15 08:30:00", "\"Mar 15, 2026 8:30 am\"", "true", "TRUE"))
	check("padded", replacing(",", ", "))
	check("other header", replacing("order_id", "Order ID", "amount_eur", "\"AMOUNT\n(EUR)\""))
	check("title", replacing("order_id", "sep=,\n\"Orders; March\",,,,\n\norder_id"))
	check("empty rows", replacing("true\n", "true\n\n,,,,\n  \n"))
	check("more columns", replacing("paid\n", "paid,x,\n", "true\n", "true,x,\n", "00,\n", "00,,x\n"))
	check("joined files", replacing("true\n", "true\n\uFEFForder_id,customer,amount_eur,placed,paid\n"))
}

func TestBadRowsAreRejectedWithTheirLineAndCause(t *testing.T) {
	for row, cause := range map[string]string{
		"3,a,1,2026-01-01":               "the row has only 4 of the header's 5 cells",
		"3,a,1,5,2026-01-01,":            "needs quotes",
		"3,\"a\nb\"c,1,2026-01-01,":      "text follows a closing quote",
		"3,\"a,1,2026-01-01,":            "never closed",
		"3,\"a\xff\nb\",1,2026-01-01,":   "not UTF-8",
		"3.5,a,1,2026-01-01,":            "not a whole number",
		"1.2E+15,a,1,2026-01-01,":        "digits may have been lost",
		"99999999999999999999,a,1,2026,": "does not fit in int",
		"3,a,,2026-01-01,":               `column "amount_eur": "" is empty`,
		"3,a,$5,2026-01-01,":             "no unit or currency",
		"3,a,\"1,5\",2026-01-01,":        "another decimal mark",
		"3,a,1,01/02/2026,":              "its day or its month first",
		"3,a,1,14/03/26,":                "year of two digits",
		"3,a,1,46095,":                   "not a date",
		"3,a,1,2026-01-01,maybe":         "neither true nor false",
	} {
		got, rejects, err := readAll(t, CSV[order], cleanOrders+row+"\n")
		must(t, err)
		equal(t, got, orders)
		equal(t, positions(rejects), []string{"input:5"})
		wantError(t, errors.New(rejects[0].Reason), cause)
		equal(t, []string{string(rejects[0].Data)}, []string{row})
	}
}

func TestABadHeaderFailsTheJob(t *testing.T) {
	for cause, change := range map[string]func(string) string{
		"no header has the columns Customer, Paid": replacing("customer", "client", ",paid", ""),
		`the column "Customer" twice`:              replacing("paid", "paid,customer"),
		"not UTF-8":                                replacing("customer", "cust\xf6mer"),
		"no header has the columns OrderID":        replacing("order_id", strings.Repeat("title\n", 51)+"order_id"),
	} {
		got, _, err := readAll(t, CSV[order], change(cleanOrders))
		wantError(t, err, "input", cause)
		equal(t, got, nil)
	}
}

func TestOptionsSettleWhatIsAmbiguous(t *testing.T) {
	const text = "OrderID;Customer;Amount EUR;Placed;Paid\n1.000;a;1.234;01/02/2026;\n2;b;1;02/13/2026;\n"
	zone := time.FixedZone("", 3600)
	got, rejects, err := readAll(t, CSV[order], text, Decimal(','), TimeLayout("2/1/2006"), TimeZone(zone))
	must(t, err)
	equal(t, got, []order{{OrderID: 1000, Customer: "a", Amount: 1234, Placed: time.Date(2026, 2, 1, 0, 0, 0, 0, zone)}})
	equal(t, positions(rejects), []string{"input:3"})
}

type counted struct{ N uint8 }

type everything struct {
	counted
	Text    string
	Small   float32
	Wait    time.Duration
	At      *time.Time
	Address netip.Addr
	Skipped []int `csv:"-"`
}

func TestCSVGoesThroughCrashesAndBack(t *testing.T) {
	r := newRig(t)
	var input strings.Builder
	input.WriteString("A title\nn;text;small;wait;at;address\n")
	var want []string
	for i := range 600 {
		fmt.Fprintf(&input, "%d;\"row %d,\r\n\"\"quoted\"\"\";0,1;90s;2026-03-14T01:02:03.5+02:00;10.0.0.1\n", i%256, i)
		want = append(want, fmt.Sprintf(`{"N":%d,"Text":"row %d,\r\n\"quoted\"","Small":0.1,"Wait":90000000000,"At":"2026-03-14T01:02:03.5+02:00","Address":"10.0.0.1","Skipped":null}`, i%256, i))
	}
	path := r.write("in.csv", input.String())
	r.build = func(job *stream.Job) {
		stream.Read(job, "in", CSV[everything](path, Rate(2000))).Write("out", CSVSink[everything](r.out))
	}
	crashAndFinish(r, rand.New(rand.NewPCG(2, 0)), 2*len(want))

	back := newRig(t)
	back.build = func(job *stream.Job) {
		stream.Read(job, "in", CSV[everything](r.out+"/*.csv")).Write("out", JSONSink[everything](back.out))
	}
	back.start(2).finish()
	same(t, back.committed(), want)
}

func TestCSVSinkKeepsTextFromBeingAFormula(t *testing.T) {
	type row struct {
		Text string
		N    float64
	}
	rows := []row{{"=1+1", -1}, {" @x", 0}, {"-2", 0}, {"\tx", 0}, {"a;=b", 0}, {"a-b, c", 0}, {"no number", math.NaN()}, {"\xff", 0}}
	lines, rejects := writeAll(t, rows, func(dir string) stream.Sink[row] { return CSVSink[row](dir) })
	equal(t, lines, []string{"Text,N", "'=1+1,-1", "' @x,0", "'-2,0", "\"'\tx\",0", `"a;'=b",0`, `"a-b, c",0`})
	if len(rejects) != 2 {
		t.Errorf("got the rejects %v, and want the last two rows", rejects)
	}
	lines, _ = writeAll(t, rows[:1], func(dir string) stream.Sink[row] { return CSVSink(dir, Verbatim[row]()) })
	equal(t, lines, []string{"Text,N", "=1+1,-1"})
}
