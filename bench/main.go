// Bench measures Weir on real clusters, back to back with Apache Flink. See README.md.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/bench/results"
	"github.com/weirstream/weir/e2e/cluster"
)

var (
	runs    = flag.Int("runs", 3, "how many rounds to make")
	filter  = flag.String("rows", "", "only the rows whose names match this `regexp`")
	scale   = flag.Float64("scale", 1, "multiply every count of records by this")
	alone   = flag.Bool("alone", false, "leave Flink out")
	growth  = flag.Bool("growth", false, "measure how costs grow, in place of the other rows")
	profile = flag.String("profile", "", "only save a CPU profile of a worker in this `row` of a speed table")
	report  = flag.Bool("report", false, "measure nothing: merge the JSON files given as arguments")
	out     = flag.String("out", "", "the `path` of the results, less .json, .md and .svg (default: bin/bench/DATE-TIME)")
)

func main() {
	flag.Parse()
	cluster.Patience = 15 * time.Minute
	cluster.Main(func(t cluster.T) {
		switch {
		case *report != (flag.NArg() > 0):
			t.Fatalf("-report takes JSON files as arguments, and nothing else does")
		case *runs < 1 || !(*scale > 0):
			t.Fatalf("-runs and -scale must be above zero")
		}
		base := cmp.Or(*out, filepath.Join(cluster.Root(t), "bin", "bench", time.Now().Format("20060102-150405")))
		check(t, os.MkdirAll(filepath.Dir(base), 0o777))
		switch {
		case *report:
			session, err := results.Load(flag.Args()...)
			check(t, err)
			render(t, session, base)
			fmt.Print(sheet().Markdown(session))
			t.Logf("\nSaved as %s.md", base)
		case *profile != "":
			saveProfile(t, *profile, base+"-"+*profile+".pprof")
		default:
			measure(t, chosenRows(t), base)
		}
	})
}

func check(t cluster.T, err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func chosenRows(t cluster.T) []row {
	pattern, err := regexp.Compile(*filter)
	check(t, err)
	all := growthRows()
	if !*growth {
		all = rows(findFlink(t), newInputs(t))
	}
	var names []string
	chosen := slices.DeleteFunc(all, func(r row) bool {
		names = append(names, r.name)
		return !pattern.MatchString(r.name)
	})
	if len(chosen) == 0 {
		t.Fatalf("-rows matches none of %s", strings.Join(names, ", "))
	}
	return chosen
}

// measure goes round by round, and has all files up to date after each row.
func measure(t cluster.T, rows []row, base string) {
	if _, err := os.Stat(base + ".json"); err == nil {
		t.Fatalf("%s.json holds earlier results: choose another -out, and merge the two with -report", base)
	}
	session := &results.Session{Format: results.Format, Scale: *scale, Setups: []string{setup()}}
	if *scale != 1 {
		t.Logf("%s", results.ScaleWarning(*scale))
	}
	cluster.Binary(t, "cmd/weir")
	cluster.Binary(t, jobPackage)
	t.Logf("Results go to %s.json, .md and .svg", base)
	for round := range *runs {
		began := time.Now()
		for _, r := range rows {
			session.Trials = append(session.Trials, r.try(t))
			check(t, session.Save(base+".json"))
			render(t, session, base)
		}
		t.Logf("Round %d of %d took %v\n", round+1, *runs, time.Since(began).Round(time.Second))
	}
	fmt.Print(sheet().Markdown(session))
}

func render(t cluster.T, session *results.Session, base string) {
	check(t, os.WriteFile(base+".md", []byte(sheet().Markdown(session)), 0o666))
	if svg := sheet().Chart(session); svg != "" {
		check(t, os.WriteFile(base+".svg", []byte(svg), 0o666))
	}
}

func setup() string {
	version, _ := exec.Command("git", "describe", "--always", "--dirty").Output()
	return fmt.Sprintf("Weir %s, %s, %s/%s, %d cores",
		cmp.Or(strings.TrimSpace(string(version)), "of unknown version"), runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
}
