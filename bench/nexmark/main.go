// Nexmark runs one query of package queries on generated events.
//
//	nexmark --workload q5 --records 10000000 --output DIR
package main

import (
	"errors"
	"flag"
	"slices"

	"github.com/weirstream/weir/bench/nexmark/events"
	"github.com/weirstream/weir/bench/nexmark/queries"
	"github.com/weirstream/weir/stream"
)

func main() {
	name := flag.String("workload", "q0", "the query, from q0 to q22")
	records := flag.Uint64("records", 10_000_000, "how many events to generate")
	output := flag.String("output", "", "the folder for the answer")
	stream.Main("nexmark", func(job *stream.Job) {
		switch {
		case !slices.Contains(queries.Names(), *name):
			job.Refuse(errors.New("--workload must be a query from q0 to q22, other than q6"))
		case *output == "":
			job.Refuse(errors.New("--output must name a folder"))
		default:
			queries.Add(job, *name, *records, events.NewGenerator().At, *output)
		}
	})
}
