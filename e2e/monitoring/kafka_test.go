//go:build browser

package monitoring

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/internal/kafkatest"
	"github.com/weirstream/weir/internal/s3test"
)

// Kafka and S3 are fakes, unless WEIR_TEST_KAFKA and WEIR_TEST_S3 name real servers.
func TestBrowserShowsAKafkaJobOnS3(t *testing.T) {
	t.Parallel()
	kafka, bucket := kafkatest.Start(t), s3test.New(t)
	in, out := kafka.Topic(3), kafka.Topic(1)
	var deposits []string
	for i := range 100 {
		deposits = append(deposits, fmt.Sprintf(`{"Account":"account-%d","Cents":5}`, i%10))
	}
	kafka.ProduceValues(in, append(deposits, "not JSON")...)

	s := startShift(t, cluster.Options{TaskManagers: 1, Env: bucket.Env, JobManagerFlags: []string{"--storage", bucket.URL}})
	s.c.Must("submit", cluster.Binary(t, "e2e/jobs/kafkasums"), "--checkpoint-interval", "500ms", "--", "--brokers", kafka.Brokers[0], "--in", in, "--out", out)
	s.visit("/jobs/kafkasums/overview")
	s.see(`kafkasums\s+Failed(?s).*` + in + `.*--skip`)
	s.inspect("kafka-failed")
	s.act("#skip")
	cluster.Eventually(t, "a balance for each deposit", func() bool { return len(kafka.Values(out)) == len(deposits) })
	s.see(`Lag, in records\s+0\s(?s).*Skips\s+topic ` + in + `.*Storage\s+` + bucket.URL)
	s.inspect("kafka")

	s.click("#savepoint")
	savepoint := s.see(`Savepoint written at \S+ UTC to (s3://\S+)`)[1]
	s.click(".dismiss")
	s.visit("/jobs/kafkasums/savepoints")
	s.see(`a user\s+` + savepoint)
	s.visit("/jobs/kafkasums/state")
	s.click("input[name=key]")
	s.press("account-3" + kb.Enter)
	s.see(`sum/balance\s+50\s`)
}
