// Accounts keeps the balance of each account, from files of payments that arrive in a folder.
//
//	go run ./examples/accounts --input payments --output balances
//
// It is the job that docs/operation/operations.md works on. It has a flaw on purpose: a payment that is split into no parts makes it panic.
package main

import (
	"errors"
	"flag"
	"time"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/stream"
)

// Payment adds to an account. One that is paid in parts adds only its first part.
type Payment struct {
	Account string `json:"account"`
	Cents   int64  `json:"cents"`
	Parts   *int64 `json:"parts,omitempty"`
}

// Balance is what an account holds after a payment.
type Balance struct {
	Account string `json:"account"`
	Cents   int64  `json:"cents"`
}

var (
	input  = flag.String("input", "", "a folder to watch for payments, as JSON Lines")
	output = flag.String("output", "", "a folder for the balances")
)

func main() {
	stream.Main("accounts", func(job *stream.Job) {
		if *input == "" || *output == "" {
			job.Refuse(errors.New("--input and --output must each name a folder"))
			return
		}
		payments := stream.Read(job, "payments", file.JSON[Payment](*input, file.Watch(200*time.Millisecond)))
		byAccount := stream.KeyBy(payments, func(p Payment) string { return p.Account })
		stream.Process(byAccount, "book", book).Write("balances", file.JSONSink[Balance](*output))
	})
}

func book(s *stream.Scope[string], emit func(Balance)) func(Payment) error {
	balance := stream.NewValue[int64](s, "balance")
	return func(p Payment) error {
		if p.Parts != nil {
			p.Cents /= *p.Parts
		}
		cents, _ := balance.Get()
		balance.Set(cents + p.Cents)
		emit(Balance{p.Account, cents + p.Cents})
		return nil
	}
}
