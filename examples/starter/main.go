// This job keeps the balance of each account. It makes up its payments, and prints the balances.
//
//	go test          tests it, with a crash at every step
//	go run .         runs it in one process
//	weir run .       runs it on a private cluster
//	weir submit .    runs it on yours
package main

import (
	"flag"
	"time"

	"github.com/weirstream/weir/connector/console"
	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/stream"
)

// Payment is the job's input.
type Payment struct {
	Account string
	Cents   int64
}

// Balance is its output.
type Balance struct {
	Account string
	Cents   int64
}

var (
	count = flag.Uint64("count", 6, "how many payments to make up")
	rate  = flag.Float64("rate", 100, "payments a second")
)

func main() { stream.Main("starter", build) }

// build declares the job. An id, such as "balances", names an operator's state
// in checkpoints: keep it when you change the code.
func build(job *stream.Job) {
	payments := stream.Read(job, "payments", generator.Paced(*count, *rate, madeUp))
	byAccount := stream.KeyBy(payments, func(p Payment) string { return p.Account })
	stream.Process(byAccount, "balances", addUp).Write("out", console.Sink[Balance]())
}

// addUp runs once for each subtask: it declares state, and returns the handler of each record.
func addUp(s *stream.Scope[string], emit func(Balance)) func(Payment) error {
	balance := stream.NewValue[int64](s, "cents")
	return func(p Payment) error {
		cents, _ := balance.Get()
		cents += p.Cents
		balance.Set(cents)
		emit(Balance{p.Account, cents})
		return nil
	}
}

func madeUp(i uint64, _ time.Time) Payment {
	accounts := []string{"north", "south", "west"}
	return Payment{accounts[i%3], int64(i+1) * 100}
}
