package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"runtime"

	"github.com/twmb/franz-go/pkg/sr/srfake"
	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/bench/expected"
	"github.com/weirstream/weir/e2e/cluster"
)

// parts is how many files or partitions an input has, and how many partitions an output has.
const parts = 4

// inputs makes each input when a run first needs it, and keeps it until the command ends.
type inputs struct {
	// command outlives the runs.
	command cluster.T
	// folders are by workload, and topics by workload or format.
	folders, topics map[string]string
	broker          *broker
	registry        *srfake.Registry
}

func newInputs(command cluster.T) *inputs {
	return &inputs{command: command, folders: map[string]string{}, topics: map[string]string{}}
}

// files returns a folder of input, and an empty folder for the output.
func (in *inputs) files(t cluster.T, l load) ends {
	input, output := in.folder(t, l), t.TempDir()
	return ends{[]string{"--input", input, "--output", output}, committedLines(t, input), committedLines(t, output)}
}

func (in *inputs) folder(t cluster.T, l load) string {
	if in.folders[l.workload] == "" {
		dir := in.command.TempDir()
		var group errgroup.Group
		group.SetLimit(runtime.GOMAXPROCS(0))
		for part := range uint64(parts) {
			group.Go(func() error { return writePart(dir, l, part) })
		}
		check(t, group.Wait())
		in.folders[l.workload] = dir
	}
	return in.folders[l.workload]
}

func writePart(dir string, l load, part uint64) error {
	file, err := os.Create(filepath.Join(dir, fmt.Sprintf("part-%d.jsonl", part)))
	if err != nil {
		return err
	}
	defer file.Close()
	w := bufio.NewWriterSize(file, 1<<20)
	for i := part; i < l.records; i += parts {
		line, err := expected.Pipelines[l.workload].Input(i, l.keys)
		if err != nil {
			return err
		}
		if _, err := w.Write(append(line, '\n')); err != nil {
			return err
		}
	}
	return errors.Join(w.Flush(), file.Close())
}

// committedFiles holds one file in memory at a time. Both engines start the name of an uncommitted file with a dot.
func committedFiles(t cluster.T, dir string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		paths, err := filepath.Glob(filepath.Join(dir, "[^.]*"))
		check(t, err)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			check(t, err)
			if !yield(data) {
				return
			}
		}
	}
}

func committedLines(t cluster.T, dir string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for text := range committedFiles(t, dir) {
			for line := range bytes.Lines(text) {
				if !yield(bytes.TrimSuffix(line, []byte("\n"))) {
					return
				}
			}
		}
	}
}

// kafka returns a topic with the lines of the input's files, and an empty topic for the output.
func (in *inputs) kafka(t cluster.T, l load) ends {
	e, _ := in.topicsFor(t, l.workload, func(string) iter.Seq[[]byte] { return committedLines(t, in.folder(t, l)) })
	return e
}

// topicsFor returns the input topic of a name, which it fills the first time, and an empty topic for the output.
func (in *inputs) topicsFor(t cluster.T, name string, values func(topic string) iter.Seq[[]byte]) (_ ends, output string) {
	if in.broker == nil {
		b, err := startBroker()
		check(t, err)
		in.command.Cleanup(b.close)
		in.broker = b
	}
	if in.topics[name] == "" {
		topic := in.broker.newTopic(t)
		in.broker.fill(t, topic, values(topic))
		in.topics[name] = topic
	}
	output = in.broker.newTopic(t)
	t.Cleanup(func() { in.broker.deleteTopic(t, output) })
	return ends{
		[]string{"--input", in.topics[name], "--output", output, "--brokers", in.broker.address},
		in.broker.committedValues(t, in.topics[name]), in.broker.committedValues(t, output),
	}, output
}
