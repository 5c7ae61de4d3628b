// Rules checks orders against limits that can change while the job runs.
//
//	go run ./examples/rules --rules examples/rules/testdata/rules.jsonl --orders examples/rules/testdata/orders.jsonl
//
// It shows a broadcast table. LoadFirst holds the orders until the rules that
// exist at the start are in, so that none slips through unchecked.
package main

import (
	"errors"
	"flag"
	"time"

	"github.com/weirstream/weir/connector/console"
	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/stream"
)

// Rule limits the orders from a country. It replaces any earlier rule of its name.
type Rule struct {
	Name     string `json:"name"`
	Country  string `json:"country"`
	MaxCents int64  `json:"max_cents"`
	Repealed bool   `json:"repealed"`
}

// Order is what the rules are about.
type Order struct {
	ID      string `json:"id"`
	Country string `json:"country"`
	Cents   int64  `json:"cents"`
}

// Breach is an order that breaks a rule.
type Breach struct {
	Order string `json:"order"`
	Rule  string `json:"rule"`
}

var (
	rulesPath  = flag.String("rules", "", "rules, as JSON Lines")
	ordersPath = flag.String("orders", "", "orders, as JSON Lines")
	follow     = flag.Bool("follow", false, "keep reading both files as they grow")
)

func main() {
	stream.Main("rules", func(job *stream.Job) {
		if *rulesPath == "" || *ordersPath == "" {
			job.Refuse(errors.New("--rules and --orders must each name a file"))
			return
		}
		build(job)
	})
}

func build(job *stream.Job) {
	// A rule's versions must arrive in order, so one subtask reads them all.
	options := []file.Option{file.InOrder()}
	if *follow {
		options = append(options, file.Follow(time.Second))
	}
	changes := stream.Broadcast(stream.Read(job, "rules", file.JSON[Rule](*rulesPath, options...))).LoadFirst()
	orders := stream.Read(job, "orders", file.JSON[Order](*ordersPath, options...))

	stream.ProcessUnkeyed(orders, "check", func(s *stream.Subtask, emit func(Breach)) func(Order) error {
		rules := stream.NewTable(s, "rules", changes, apply)
		return func(o Order) error {
			for name, rule := range rules.All() {
				if o.Country == rule.Country && o.Cents > rule.MaxCents {
					emit(Breach{Order: o.ID, Rule: name})
				}
			}
			return nil
		}
	}).Write("breaches", console.Sink[Breach]())
}

func apply(rule Rule, rules stream.TableWriter[string, Rule]) error {
	if rule.Repealed {
		rules.Delete(rule.Name)
	} else {
		rules.Set(rule.Name, rule)
	}
	return nil
}
