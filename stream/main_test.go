package stream

import (
	"flag"
	"io"
	"os"
	"strings"
	"testing"
)

func TestWrongArgumentsAreNotRepeated(t *testing.T) {
	args, flags := os.Args, flag.CommandLine
	defer func() { os.Args, flag.CommandLine = args, flags }()
	for arg, want := range map[string]string{
		"---token=hunter2": "bad flag syntax",
		"-=hunter2":        "bad flag syntax",
		"--tokn=hunter2":   "not defined: -tokn",
		"--count=hunter2":  "invalid value for flag -count",
	} {
		os.Args, flag.CommandLine = []string{"job", arg}, flag.NewFlagSet("job", flag.ContinueOnError)
		flag.CommandLine.SetOutput(io.Discard)
		flag.Int("count", 0, "")
		if err := parseFlags(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", arg, err, want)
		}
	}
}
