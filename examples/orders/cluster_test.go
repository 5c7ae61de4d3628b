//go:build connectors

package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/internal/kafkatest"
	"github.com/weirstream/weir/internal/kafkatest/apache"
	"github.com/weirstream/weir/internal/kafkatest/registrytest"
	"github.com/weirstream/weir/internal/pgtest"
)

const customers, partitions = 20000, 3

var countries = []string{"DE", "FR", "JP", "US"}

// shop is the job on real processes, the servers around it, and what it must write.
type shop struct {
	*testing.T
	weir     *cluster.Cluster
	postgres *pgtest.Server
	db       *pgtest.Database
	kafka    *kafkatest.Cluster
	registry *registrytest.Registry

	topic, archive string
	// Orders are written with the schema, and start with its prefix.
	schema *avro.Schema
	prefix []byte

	random    *rand.Rand
	countryOf map[int64]string
	sales     []string
	totals    map[string]Sum
}

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func openShop(t *testing.T) *shop {
	// A broker that was killed can join again only when its session has run out.
	broker := apache.Options{Brokers: 1, Settings: []string{"broker.session.timeout.ms=4000", "broker.heartbeat.interval.ms=500"}}
	s := &shop{
		T: t, postgres: pgtest.Start(t), kafka: kafkatest.StartApache(t, broker), registry: registrytest.Start(t),
		archive: t.TempDir(), random: rand.New(rand.NewPCG(1, 9)), countryOf: map[int64]string{}, totals: map[string]Sum{},
	}
	s.check(s.postgres.AllowReplication())
	s.db, s.topic = s.postgres.NewDatabase(t, string(must(os.ReadFile("schema.sql")))), s.kafka.Topic(partitions)
	s.db.Exec(fmt.Sprintf("insert into customers select i, 'customer ' || i, ('{%s}'::text[])[i %% 4 + 1] from generate_series(0, %d) i",
		strings.Join(countries, ","), customers-1))
	for id := range int64(customers) {
		s.countryOf[id] = countries[id%4]
	}
	s.writeWith(string(must(os.ReadFile("order.avsc"))))
	s.weir = cluster.Start(t, cluster.Options{TaskManagers: 2, Slots: 2, TaskManagerFlags: []string{"--secrets", s.postgres.SecretsDir}})
	return s
}

func (s *shop) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *shop) writeWith(schema string) {
	s.schema, s.prefix = avro.MustParse(schema), s.registry.Register(s.topic+"-value", schema)
}

// order sends a thousand orders, which span most of a day. A few are from customers that do not exist.
func (s *shop) order() {
	var records []*kgo.Record
	for range 1000 {
		id, customer, cents := int64(len(s.sales)), s.random.Int64N(customers+100), s.random.Int64N(10000)
		at := time.Date(2020, 3, 1, 0, int(id), 0, 0, time.UTC)
		message := must(s.schema.Encode(map[string]any{"id": id, "customer_id": customer, "cents": cents, "placed_at": at}))
		records = append(records, &kgo.Record{Partition: int32(id % partitions), Value: append(s.prefix, message...)})

		name, country := "", "unknown"
		if known, exists := s.countryOf[customer]; exists {
			name, country = fmt.Sprint("customer ", customer), known
		}
		day := at.Format(time.DateOnly)
		s.sales = append(s.sales, fmt.Sprint("day=", day, archived{id, customer, cents, at, name, country}))
		sum := s.totals[day+"|"+country]
		s.totals[day+"|"+country] = Sum{sum.Orders + 1, sum.Cents + cents}
	}
	s.kafka.Produce(s.topic, records...)
}

// moveCustomers moves a tenth of them to another country, and deletes a hundredth.
// A lookup sees the table as it is when an order is read, so no order may be under way until the job has read this.
func (s *shop) moveCustomers(country string) {
	moved, deleted := s.random.Int64N(10), s.random.Int64N(100)
	s.db.Exec(fmt.Sprintf("update customers set country = '%s' where id %% 10 = %d; delete from customers where id %% 100 = %d", country, moved, deleted))
	for id := range s.countryOf {
		if id%100 == deleted {
			delete(s.countryOf, id)
		} else if id%10 == moved {
			s.countryOf[id] = country
		}
	}
}

func (s *shop) awaitCustomers() {
	s.Helper()
	end := s.db.Lines("select pg_current_wal_lsn()")[0]
	s.until("the changes of customers", func() bool {
		return s.db.Int("select count(*) from pg_replication_slots where confirmed_flush_lsn >= '"+end+"'") == 1
	})
	s.weir.AwaitCheckpoints("orders", 2)
}

func (s *shop) until(what string, holds func() bool) {
	s.Helper()
	s.weir.Await("orders", what, func(*weirpb.JobStatus) bool { return holds() })
}

func (s *shop) awaitTrouble(phrases ...string) {
	s.Helper()
	for _, phrase := range phrases {
		s.weir.Await("orders", "trouble with "+phrase, func(job *weirpb.JobStatus) bool { return strings.Contains(fmt.Sprint(job.Troubles), phrase) })
	}
}

func (s *shop) expectTotals() {
	s.Helper()
	s.until("all orders to count", func() bool { return s.db.Int("select coalesce(sum(orders), 0) from daily_totals") >= len(s.sales) })
	var want []string
	for _, market := range slices.Sorted(maps.Keys(s.totals)) {
		want = append(want, fmt.Sprintf("%s|%d|%d", market, s.totals[market].Orders, s.totals[market].Cents))
	}
	if got := s.db.Lines("select * from daily_totals order by day, country"); !slices.Equal(got, want) {
		s.Fatalf("the totals are\n%q, want\n%q", got, want)
	}
}

// archived is a row of the archive, for a reader that is not Weir's.
type archived struct {
	ID         int64     `parquet:"id"`
	CustomerID int64     `parquet:"customer_id"`
	Cents      int64     `parquet:"cents"`
	PlacedAt   time.Time `parquet:"placed_at,timestamp(microsecond)"`
	Customer   string    `parquet:"customer"`
	Country    string    `parquet:"country"`
}

func (s *shop) expectArchive() {
	s.Helper()
	var got []string
	for _, path := range must(filepath.Glob(s.archive + "/day=*/[^._]*")) {
		for _, row := range must(parquet.ReadFile[archived](path)) {
			row.PlacedAt = row.PlacedAt.UTC()
			got = append(got, fmt.Sprint(filepath.Base(filepath.Dir(path)), row))
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(s.sales))) {
		s.Errorf("the archive has %d rows, which are not the %d sales", len(got), len(s.sales))
	}
}

// killWorkers does not wait for the job to recover.
func (s *shop) killWorkers() {
	s.weir.AwaitState("orders", weirpb.JobState_RUNNING)
	for _, daemon := range s.weir.TaskManagers {
		for _, pid := range daemon.Workers() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}

func TestTheOutputIsExactThroughKillsARescaleAndOutages(t *testing.T) {
	s := openShop(t)
	s.order() // These wait for the first copy.
	s.weir.Must("submit", cluster.Binary(t, "examples/orders"), "--parallelism", "2", "--checkpoint-interval", "200ms", "--",
		"--brokers", s.kafka.Brokers[0], "--topic", s.topic, "--registry", s.registry.URL,
		"--database", s.db.URL, "--password", pgtest.Secret, "--archive", s.archive)
	s.killWorkers()
	s.expectTotals()

	t.Log("kills, while customers change and while orders come")
	s.moveCustomers("NO")
	s.killWorkers()
	s.awaitCustomers()
	s.order()
	s.killWorkers()
	s.order()
	s.expectTotals()

	t.Log("a rescale")
	rescale := s.weir.Begin("rescale", "orders", "3")
	s.order()
	if result := rescale.Result(); result.Code != 0 {
		t.Fatal(result)
	}
	s.expectTotals()

	t.Log("a new schema while the registry is down")
	s.registry.Down()
	s.writeWith(strings.Replace(string(must(os.ReadFile("order.avsc"))), "[", `[{"name": "coupon", "type": "string", "default": "none"},`, 1))
	s.order()
	s.awaitTrouble("registry")
	s.registry.Up()
	s.expectTotals()

	t.Log("Postgres crashes, and then the workers")
	s.postgres.Crash()
	s.order()
	s.awaitTrouble(`table "customers"`, `table "daily_totals"`)
	s.weir.AwaitCheckpoints("orders", 2)
	s.killWorkers()
	s.check(s.postgres.Resume())
	s.expectTotals()

	t.Log("Kafka is killed, and customers change meanwhile")
	s.order()
	s.expectTotals()
	broker := s.kafka.Apache.Brokers[0]
	broker.Kill()
	s.moveCustomers("BR")
	s.awaitCustomers()
	s.check(broker.Start(t.Context()))
	s.order()
	s.expectTotals()

	cluster.Eventually(t, "the first day to be complete", func() bool { return len(must(filepath.Glob(s.archive+"/day=2020-03-01/_SUCCESS"))) == 1 })
	s.weir.Must("stop", "orders")
	s.expectTotals()
	s.expectArchive()
}
