// Opening loads opening balances from a CSV file into state, and ends. The job in examples/accounts can then start
// from its last snapshot, since both have the operator "book" with the state "balance".
//
//	weir submit ./examples/opening --wait -- --input opening.csv
//	weir submit ./examples/accounts --from "$(weir savepoint opening)" -- --input payments --output balances
package main

import (
	"flag"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/stream"
)

// Opening is what an account holds before its first payment.
type Opening struct {
	Account string
	Cents   int64
}

var input = flag.String("input", "opening.csv", "a CSV file with the columns account and cents")

func main() {
	stream.Main("opening", func(job *stream.Job) {
		openings := stream.Read(job, "openings", file.CSV[Opening](*input))
		stream.Process(stream.KeyBy(openings, func(o Opening) string { return o.Account }), "book", load)
	})
}

func load(s *stream.Scope[string], _ func(struct{})) func(Opening) error {
	balance := stream.NewValue[int64](s, "balance")
	return func(o Opening) error {
		balance.Set(o.Cents)
		return nil
	}
}
