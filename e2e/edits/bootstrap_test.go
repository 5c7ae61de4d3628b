//go:build operations

package edits

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/internal/kafkatest"
)

// A loader with no event time sets a total. The real job then reads files and Kafka, which overlap, and at last Kafka alone.
func TestAJobStartsFromALoaderAndBackfills(t *testing.T) {
	t.Parallel()
	c, dir, broker := cluster.Start(t, cluster.Options{TaskManagers: 1, Slots: 2}), t.TempDir(), kafkatest.StartFake(t)
	job, topic, out := cluster.Binary(t, "e2e/jobs/backfill"), broker.Topic(1), filepath.Join(dir, "out")
	deposit := func(minute, cents int) *kgo.Record {
		at := time.Date(2020, time.January, 1, 0, minute, 0, 0, time.UTC)
		return &kgo.Record{Timestamp: at, Value: fmt.Appendf(nil, `{"Account":"ann","Cents":%d,"At":%q}`+"\n", cents, at.Format(time.RFC3339))}
	}
	arrive(t, filepath.Join(dir, "opening"), "1.jsonl", string(deposit(0, 1000).Value))
	arrive(t, filepath.Join(dir, "history"), "1.jsonl", string(deposit(10, 1).Value)+string(deposit(80, 2).Value))
	broker.Produce(topic, deposit(80, 2), deposit(100, 4), deposit(150, 8))

	c.Must("submit", job, "--name", "loader", "--wait", "--", "--load", filepath.Join(dir, "opening"))
	live := []string{"--", "--brokers", broker.Brokers[0], "--topic", topic, "--output", out}
	from := []string{"submit", job, "-p", "2", "--checkpoint-interval", "100ms", "--from", c.Status("loader").FolderUrl}
	c.Run(slices.Concat(from, []string{"--name", "loader"}, live)...).Refused(t, 1, "--drop-state openings/splits")
	c.Must(slices.Concat(from, live, []string{"--history", filepath.Join(dir, "history")})...)
	awaitState(t, c, "backfill", "total", "ann", `"value":1015}`)

	c.Must(slices.Concat([]string{"upgrade", "backfill", job, "--drop-state", "history/splits"}, live)...)
	broker.Produce(topic, deposit(250, 16))
	awaitState(t, c, "backfill", "total", "ann", `"value":1031}`)
	cluster.Eventually(t, "three windows", func() bool { return len(cluster.Committed(t, out)) >= 3 })
	var sums []string
	for _, line := range slices.Sorted(slices.Values(cluster.Committed(t, out))) {
		_, rest, _ := strings.Cut(line, `"value":`)
		sums = append(sums, rest[:1])
	}
	if !slices.Equal(sums, []string{"1", "6", "8"}) {
		t.Errorf("got the windows %q", cluster.Committed(t, out))
	}
}
