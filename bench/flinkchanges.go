package main

import (
	"fmt"
	"net"
	"path/filepath"
	"time"

	"github.com/weirstream/weir/bench/results"
	"github.com/weirstream/weir/e2e/cluster"
)

// changes takes Flink's steady job, on one of its backends, through the changes that Flink has.
func (f flink) changes(size stateSize, backend string) run {
	if f.script == "" {
		return nil
	}
	return func(t cluster.T) results.Figures {
		f.sql.stop() // Two clusters would not fit in memory.
		output := t.TempDir()
		w := watchSteady(t, output)
		_, port, err := net.SplitHostPort(w.address)
		check(t, err)
		steady, err := startScript(filepath.Join(filepath.Dir(f.script), "steady.py"), backend, fmt.Sprint(size.scaledKeys()), port, output)
		check(t, err)
		t.Cleanup(steady.stop)
		_, err = steady.reply()
		check(t, err)

		figures := results.Figures{}
		for _, c := range changes {
			if c.name == "standby" {
				continue
			}
			from := time.Now()
			_, err := steady.ask(c.name)
			check(t, err)
			handling, committed := w.longestGaps(from)
			figures[c.handlingFigure()], figures[c.outputFigure()] = handling.Seconds(), committed.Seconds()
		}
		steady.stop()
		check(t, results.CheckProbes(committedAs[results.Probe](t, output)))
		return figures
	}
}
