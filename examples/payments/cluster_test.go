//go:build connectors

package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/internal/kafkatest"
	"github.com/weirstream/weir/internal/pgtest"
)

func TestFromKafkaToPostgres(t *testing.T) {
	schema, err := os.ReadFile("schema.sql")
	if err != nil {
		t.Fatal(err)
	}
	server, brokers := pgtest.Start(t), kafkatest.Start(t)
	db, topic := server.NewDatabase(t, string(schema)), brokers.Topic(1)
	c := cluster.Start(t, cluster.Options{TaskManagers: 1, Slots: 2, TaskManagerFlags: []string{"--secrets", server.SecretsDir}})
	expect := func(query string, want ...string) {
		t.Helper()
		cluster.Eventually(t, strings.Join(want, ", "), func() bool { return slices.Equal(db.Lines(query), want) })
	}
	const totals = "select account, hour at time zone 'UTC', payments, cents from hourly_totals order by 1, 2"

	brokers.ProduceValues(topic,
		`{"id": "1", "account": "ada", "cents": 100, "at": "2020-03-01T09:00:00Z"}`,
		`{"id": "1", "account": "ada", "cents": 100, "at": "2020-03-01T09:00:00Z"}`,
		`{"id": "2", "account": "ada", "cents": 20, "at": "2020-03-01T10:59:00+01:00"}`,
		`{"id": "3", "account": "ada", "cents": 1, "at": "9020-03-01T09:00:00Z"}`,
		`{"id": "4"}`,
		"\xff",
		`{"id": "5", "account": "bob", "cents": 7, "at": "2020-03-01T10:05:00Z"}`)
	c.Must("submit", cluster.Binary(t, "examples/payments"), "--parallelism", "2", "--checkpoint-interval", "100ms", "--",
		"--brokers", strings.Join(brokers.Brokers, ","), "--topic", topic, "--database", db.URL, "--password", pgtest.Secret)
	expect(totals, "ada|2020-03-01 09:00:00|2|120")
	expect("select count(distinct position), count(*) from unreadable_payments", "3|3")

	brokers.ProduceValues(topic,
		`{"id": "6", "account": "ada", "cents": 3, "at": "2020-03-01T09:10:00Z"}`,
		`{"id": "7", "account": "ada", "cents": 4, "at": "2020-02-01T09:10:00Z"}`,
		`{"id": "8", "account": "bob", "cents": 5, "at": "2020-03-01T12:00:00Z"}`)
	expect(totals, "ada|2020-03-01 09:00:00|3|123", "bob|2020-03-01 10:00:00|1|7")
	expect("select id, cents from late_payments", "7|4")
}
