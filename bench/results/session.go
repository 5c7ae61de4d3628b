// Package results keeps the benchmarks' raw figures, and makes tables and a chart of them.
package results

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/google/renameio/v2"
)

// Format is the version of a session's file.
const Format = 1

// Engine is what a run measured.
type Engine string

// Tuned is Flink with settings chosen for the row's figure, and ForSt is the same on the backend of that name.
const (
	Weir  Engine = "Weir"
	Flink Engine = "Flink"
	Tuned Engine = "Flink tuned"
	ForSt Engine = "Flink on ForSt"
)

// Figures are one run's numbers by name. A name ends in its unit.
type Figures map[string]float64

// Trial is one row's runs, made back to back. A run that failed has no figures.
type Trial struct {
	Row      string             `json:"row"`
	Began    time.Time          `json:"began"`
	Runs     map[Engine]Figures `json:"runs"`
	Failures []string           `json:"failures,omitempty"`
}

// Session is all that one or more commands have measured.
type Session struct {
	Format int `json:"format"`
	// Scale multiplies every count of records.
	Scale float64 `json:"scale"`
	// Setups name the source's version and the machine.
	Setups []string `json:"setups"`
	Trials []Trial  `json:"trials"`
}

// Save replaces a file in one step, so that an interruption leaves the last one whole.
func (s *Session) Save(path string) error {
	text, err := json.MarshalIndent(s, "", " ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, append(text, '\n'), 0o666)
}

// Load merges saved sessions. A trial that is in several files counts once.
func Load(paths ...string) (*Session, error) {
	all := &Session{Format: Format}
	for i, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		var s Session
		switch err := json.Unmarshal(text, &s); {
		case err != nil:
			return nil, fmt.Errorf("read %s: %w", path, err)
		case s.Format != Format:
			return nil, fmt.Errorf("%s has format %d, and results have %d", path, s.Format, Format)
		case i > 0 && s.Scale != all.Scale:
			return nil, fmt.Errorf("%s has the scale %g, and %s has %g: report them apart", path, s.Scale, paths[0], all.Scale)
		}
		all.Scale, all.Setups = s.Scale, slices.Compact(slices.Sorted(slices.Values(append(all.Setups, s.Setups...))))
		for _, t := range s.Trials {
			if !slices.ContainsFunc(all.Trials, func(u Trial) bool { return u.Row == t.Row && u.Began.Equal(t.Began) }) {
				all.Trials = append(all.Trials, t)
			}
		}
	}
	return all, nil
}

func (s *Session) values(row string, engine Engine, figure string) (values Samples) {
	for _, t := range s.Trials {
		if v, ok := t.Runs[engine][figure]; ok && t.Row == row {
			values = append(values, v)
		}
	}
	return values
}

// speedups pairs runs within a trial only, because a machine's speed drifts.
func (s *Session) speedups(row string) (ratios Samples) {
	for _, t := range s.Trials {
		if weir, flink := t.Runs[Weir][Rate], t.Runs[Flink][Rate]; t.Row == row && weir > 0 && flink > 0 {
			ratios = append(ratios, weir/flink)
		}
	}
	return ratios
}
