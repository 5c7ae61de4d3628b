// Run runs a command beside a private Apache Kafka cluster, whose addresses it finds in WEIR_TEST_KAFKA.
// Tests that start brokers of their own take the same version, from WEIR_TEST_KAFKA_VERSION.
//
//	go run ./internal/kafkatest/apache/run -version 3.9.2 -brokers 3 go test ./connector/kafka
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/weirstream/weir/internal/kafkatest/apache"
)

func main() {
	var options apache.Options
	flag.StringVar(&options.Version, "version", apache.Latest, "the version of Kafka")
	flag.IntVar(&options.Brokers, "brokers", 1, "how many brokers to start")
	flag.BoolVar(&options.FullSpeed, "full-speed", false, "tune the JVMs for a benchmark, not for a quick start")
	flag.Parse()
	if err := run(options, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(options apache.Options, command []string) error {
	if len(command) == 0 {
		return errors.New("give a command to run after the flags")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cluster, err := apache.Start(ctx, options)
	if err != nil {
		return err
	}
	defer cluster.Close()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "WEIR_TEST_KAFKA="+strings.Join(cluster.Addresses(apache.Plaintext), ","), "WEIR_TEST_KAFKA_VERSION="+options.Version)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd.Run()
}
