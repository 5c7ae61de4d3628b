// Pipelines is the benchmarks' job on JSON, Avro or Parquet, from files to files or from Kafka to Kafka.
//
//	pipelines --workload orders --input DIR --output DIR [--format parquet]
//	pipelines --workload orders --input TOPIC --output TOPIC --brokers HOST:PORT [--format avro --registry URL]
package main

import (
	"errors"
	"flag"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/connector/file/parquet"
	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/connector/kafka/registry"
	"github.com/weirstream/weir/format/avro"
	"github.com/weirstream/weir/stream"
)

var pipelines = map[string]func(*stream.Job, ends){"orders": orders, "readings": readings}

// ends are where a pipeline reads and writes: topics if there are brokers, and otherwise folders.
type ends struct{ input, output, brokers, format, registry string }

func main() {
	var at ends
	name := flag.String("workload", "orders", "orders or readings")
	flag.StringVar(&at.input, "input", "", "the folder or topic to read")
	flag.StringVar(&at.output, "output", "", "the folder or topic to write")
	flag.StringVar(&at.brokers, "brokers", "", "Kafka's addresses, if the input and output are topics")
	flag.StringVar(&at.format, "format", "json", "json; avro, in both topics; or parquet, in the output's files")
	flag.StringVar(&at.registry, "registry", "", "the schema registry's URL, for avro")
	stream.Main("pipelines", func(job *stream.Job) {
		if pipelines[*name] == nil {
			job.Refuse(errors.New("--workload must be orders or readings"))
			return
		}
		pipelines[*name](job, at)
	})
}

func (at ends) cluster() kafka.Cluster { return kafka.Cluster{Brokers: []string{at.brokers}} }

func messages[T any](at ends) kafka.Format[T] {
	if at.format == "avro" {
		return registry.Values(registry.Registry{URL: at.registry}, avro.Format[T](), registry.UseLatest())
	}
	return kafka.JSON[T]()
}

func read[T any](job *stream.Job, at ends) stream.Stream[T] {
	if at.brokers == "" {
		return stream.Read(job, "in", file.JSON[T](at.input))
	}
	input := kafka.Input{Cluster: at.cluster(), Topics: []string{at.input}, End: kafka.Latest()}
	return stream.Read(job, "in", kafka.Source(input, messages[T](at)))
}

// write gives each Kafka message a key. Lines in files have none.
func write[T any](out stream.Stream[T], at ends, key func(T) string) {
	switch {
	case at.brokers != "":
		out.Write("out", kafka.Sink(kafka.Output{Cluster: at.cluster(), Topic: at.output}, messages[T](at).WithKey(key)))
	case at.format == "parquet":
		out.Write("out", parquet.Sink[T](at.output))
	default:
		out.Write("out", file.JSONSink[T](at.output))
	}
}
