//go:build connectors

package kafka_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/types/known/wrapperspb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/connector/kafka/registry"
	"github.com/weirstream/weir/format/avro"
	"github.com/weirstream/weir/format/jsonschema"
	"github.com/weirstream/weir/format/protobuf"
	"github.com/weirstream/weir/format/schema"
	"github.com/weirstream/weir/internal/kafkatest/registrytest"
	"github.com/weirstream/weir/stream"
)

type judgedOrder struct {
	ID       uuid.UUID          `avro:"id"`
	Count    int64              `avro:"count"`
	Total    decimal.Decimal    `avro:"total,decimal(30,4)"`
	Placed   time.Time          `avro:"placed"`
	Due      time.Time          `avro:"due,date"`
	Opens    time.Duration      `avro:"opens,time-micros"`
	Size     string             `avro:"size"`
	Note     *string            `avro:"note"`
	Fees     map[string]float64 `avro:"fees"`
	Currency string             `avro:"currency,default=EUR"`
	Lines    []struct {
		SKU []byte `avro:"sku"`
	} `avro:"lines"`
}

// judge runs testdata/judge.py with the Python that WEIR_TEST_PYTHON names, and returns the messages that it prints.
func (r *rig) judge(messages []string, args ...string) (printed []string) {
	r.Helper()
	var input, complaints strings.Builder
	for _, message := range messages {
		fmt.Fprintf(&input, "%x\n", message)
	}
	cmd := exec.CommandContext(r.Context(), os.Getenv("WEIR_TEST_PYTHON"), append([]string{"testdata/judge.py"}, args...)...)
	cmd.Stdin, cmd.Stderr, cmd.Env = strings.NewReader(input.String()), &complaints, append(os.Environ(), "no_proxy=127.0.0.1")
	output, err := cmd.Output()
	if err != nil {
		r.Fatalf("judge.py, for which make test-connectors sets WEIR_TEST_PYTHON: %v\n%s", err, &complaints)
	}
	for line := range strings.FieldsSeq(string(output)) {
		message, err := hex.DecodeString(line)
		r.check(err)
		printed = append(printed, string(message))
	}
	return printed
}

// judged has a job read what Python wrote, and write that under the job's own schema for Python to check. It returns the job's records.
func judged[T any](t *testing.T, url, language string, f schema.Format[T]) []T {
	r, values := anyCluster(t), registry.Values(registry.Registry{URL: url}, f)
	in, out := r.Topic(1), r.Topic(1)
	messages := r.judge(nil, "write", language, url, in)
	r.ProduceValues(in, messages...)
	var got seen[T]
	r.start(1, func(job *stream.Job) {
		records := stream.Read(job, "in", kafka.Source(r.bounded(in), values))
		records.Write("out", kafka.Sink(r.output(out), values))
		records.Write("seen", got.sink)
	})
	r.finish()
	r.until("the output can be read", func() bool { return len(r.Values(out)) >= len(messages) })
	r.judge(r.Values(out), "check", language, url, out)
	return got.all()
}

func TestWithApicurioAndConfluentsSerializers(t *testing.T) {
	t.Parallel()
	schemas := registrytest.StartApicurio(t)
	t.Run("avro", func(t *testing.T) {
		o := judged(t, schemas.URL, "avro", avro.Format[judgedOrder]())[0]
		const want = "00000000-0000-0000-0000-000000000001 -9223372036854775808 -12345678901234567890123.45 " +
			"2026-03-14 08:30:00.123456 +0000 UTC 1969-12-31 00:00:00 +0000 UTC 9h30m0.005s M Zürich 🌄 map[a:0.1 b:-2] EUR [{[255]}]\n"
		same(t, []string{fmt.Sprintln(o.ID, o.Count, o.Total, o.Placed, o.Due, o.Opens, o.Size, *o.Note, o.Fees, o.Currency, o.Lines)}, want)
	})
	t.Run("json", func(t *testing.T) {
		same(t, judged(t, schemas.URL, "json", jsonschema.Format[customer]()), customer{1<<63 - 1, "Zürich 🌄"})
	})
	t.Run("protobuf", func(t *testing.T) {
		got := judged(t, schemas.URL, "protobuf", protobuf.Format[*wrapperspb.Int64Value]())
		same(t, []int64{got[0].Value, got[1].Value}, -1<<63, 0)
	})
	t.Run("protobuf with imports", func(t *testing.T) {
		r, splits := anyCluster(t), registry.Values(registry.Registry{URL: schemas.URL}, protobuf.Format[*weirpb.RollbackResponse_Split]())
		in, out := r.filled(1, "\x0a\x02in"), r.Topic(1)
		copies(r, 1, r.bounded(in), kafka.Proto[*weirpb.RollbackResponse_Split](), out, splits)
		r.finish()
		r = newRig(t, r.Cluster)
		passed := copies(r, 1, r.endless(out), splits, r.Topic(1), splits)
		r.until("it is read back", passed.has(1))
		same(t, []string{passed.all()[0].Operator}, "in")
	})
	t.Run("an incompatible schema", func(t *testing.T) {
		r := anyCluster(t)
		in, out := r.filled(1, `{"id":1}`), r.Topic(1)
		schemas.Register(out+"-value", strings.Replace(misfitting, `"C"`, `"customer"`, 1))
		api, err := sr.NewClient(sr.URLs(schemas.URL))
		r.check(err)
		r.check(api.SetCompatibility(context.Background(), sr.SetCompatibility{Level: sr.CompatBackward}, out+"-value")[0].Err)
		passed := copies(r, 1, r.bounded(in), kafka.JSON[customer](), out, customersIn(schemas))
		r.fails("the registry refused it", "registry.UseLatest")
		same(t, passed.all())
	})
	t.Run("an unknown id", func(t *testing.T) {
		r, unknown := anyCluster(t), sample{message: "\x00\x00\x01\x00\x00", reason: "does not have it"}
		readsSamples(r, kafka.Source(r.bounded(r.filled(1, unknown.message)), customersIn(schemas)), []sample{unknown})
	})
}
