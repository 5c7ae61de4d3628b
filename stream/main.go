package stream

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/weirstream/weir/stream/graph"
	"github.com/weirstream/weir/taskmanager/local"
	"github.com/weirstream/weir/taskmanager/task"
	"github.com/weirstream/weir/taskmanager/worker"
)

// attached is nil unless a TaskManager started this binary. It is set before
// the job's own code runs, so that os.Args holds the job's arguments by then.
var attached = worker.Attach()

// Main builds a job and runs it. It does not return.
//
// It parses the command line with package flag first, unless that has been
// done. Started by a TaskManager, the binary then runs its share of the job.
// Started by hand, it runs all of it, with no daemon.
//
// Every process of a job calls build, which must make the same graph from the same arguments.
func Main(name string, build func(*Job)) {
	encoder := zap.NewDevelopmentEncoderConfig()
	log := zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(encoder), zapcore.Lock(os.Stderr), zap.InfoLevel))
	compile := func() (*task.Graph, error) {
		return graph.Compile(name, nil, func(g *graph.Graph) { build((*Job)(g)) })
	}
	if attached != nil {
		attached.Serve(func() (*task.Graph, error) {
			flag.CommandLine.Init(name, flag.ContinueOnError)
			flag.CommandLine.SetOutput(io.Discard)
			if err := parseFlags(); err != nil {
				return nil, err
			}
			return compile()
		}, log)
		os.Exit(0)
	}

	exitOn := func(err error, code int) {
		if err != nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
			os.Exit(code)
		}
	}
	exitOn(parseFlags(), 2)
	job, err := compile()
	exitOn(err, 1)
	exitOn(local.Direct(job, log), 1)
	os.Exit(0)
}

// echoed matches where an error of package flag repeats a value, or a whole argument.
var echoed = regexp.MustCompile(`(?s)^(bad flag syntax):.*| ".*"`)

func parseFlags() error {
	if flag.Parsed() {
		return nil
	}
	err := flag.CommandLine.Parse(os.Args[1:])
	if errors.Is(err, flag.ErrHelp) {
		var usage strings.Builder
		flag.CommandLine.SetOutput(&usage)
		flag.PrintDefaults()
		return fmt.Errorf("the job takes these arguments:\n%s", strings.TrimRight(usage.String(), "\n"))
	} else if err != nil {
		// A job's arguments stay out of logs and pages.
		return fmt.Errorf("the job's arguments are wrong: %s", echoed.ReplaceAllString(err.Error(), "$1"))
	}
	return nil
}
