//go:build connectors

package postgres_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/connector/postgres"
	"github.com/weirstream/weir/stream"
)

// payment is a small, flat row.
type payment struct {
	ID      int64
	Account string
	Cents   int64
	Rate    float64
	At      time.Time
}

func paymentAt(i uint64) payment {
	const accounts = "abcdefghijklmnopqrstuvwxyz0123456789"
	return payment{int64(i), accounts[i%24:][:12], int64(i * 7919 % 100_000), float64(i%100) / 7, time.Unix(1_800_000_000+int64(i), 0).UTC()}
}

// invoice is a nested row of about 1.5 kB.
type invoice struct {
	ID       int64
	Customer string
	Total    float64
	Tags     []string
	Lines    []invoiceLine
	Coupon   *string
	Terms    string
	At       time.Time
}

type invoiceLine struct {
	Item            string
	Quantity, Cents int
}

var terms = strings.Repeat("Payment is due within thirty days. ", 40)

func invoiceAt(i uint64) invoice {
	p := paymentAt(i)
	lines := make([]invoiceLine, 8)
	for n := range lines {
		lines[n] = invoiceLine{p.Account[n:], n, int(p.Cents)}
	}
	return invoice{p.ID, p.Account, float64(p.Cents) / 100, []string{p.Account[:4], p.Account[4:]}, lines, nil, terms[i%100:][:1000], p.At}
}

// shape is a kind of row, and how a bare loop hands it to pgx.
type shape[T any] struct {
	columns []string
	at      func(uint64) T
	values  func(dst []any, row T) []any
}

var (
	payments = shape[payment]{
		[]string{"id bigint", "account text", "cents bigint", "rate float8", "at timestamptz"}, paymentAt,
		func(dst []any, p payment) []any { return append(dst, p.ID, p.Account, p.Cents, p.Rate, p.At) },
	}
	invoices = shape[invoice]{
		[]string{"id bigint", "customer text", "total numeric", "tags text[]", "lines jsonb", "coupon text", "terms text", "at timestamptz"}, invoiceAt,
		func(dst []any, v invoice) []any {
			return append(dst, v.ID, v.Customer, v.Total, v.Tags, v.Lines, v.Coupon, v.Terms, v.At)
		},
	}
)

// BenchmarkSink times a whole job, from its start to its last commit, and a bare pgx
// loop that leaves the same rows in the same table. Each has one connection.
func BenchmarkSink(b *testing.B) {
	const key = ", primary key (id)"
	b.Run("append/small", func(b *testing.B) { payments.compareAppends(b, 3_000_000, "") })
	b.Run("append/small-indexed", func(b *testing.B) { payments.compareAppends(b, 1_000_000, key) })
	b.Run("append/large", func(b *testing.B) { invoices.compareAppends(b, 200_000, "") })
	b.Run("upsert/small", func(b *testing.B) { payments.compareUpserts(b, 500_000, 100_000, key) })
	for _, batch := range []int{5000, 100_000} {
		b.Run(fmt.Sprint("upsert/small-against-arrays-of-", batch), func(b *testing.B) { compareUpsertsOfArrays(b, 500_000, batch, key) })
	}
	b.Run("upsert/large", func(b *testing.B) { invoices.compareUpserts(b, 100_000, 5000, key) })
}

func (s shape[T]) names() (names []string) {
	for _, column := range s.columns {
		names = append(names, strings.Fields(column)[0])
	}
	return names
}

func (s shape[T]) copyRows(r *rig, conn *pgx.Conn, table string, from, to int) {
	var values []any
	_, err := conn.CopyFrom(r.Context(), pgx.Identifier{table}, s.names(), pgx.CopyFromSlice(to-from, func(i int) ([]any, error) {
		values = s.values(values[:0], s.at(uint64(from+i)))
		return values, nil
	}))
	r.must(err)
}

// compareAppends has one COPY of all rows as its loop.
func (s shape[T]) compareAppends(b *testing.B, n int, constraints string) {
	s.compare(b, n, n, constraints,
		func(r *rig, conn *pgx.Conn) { s.copyRows(r, conn, "t", 0, n) },
		func(in stream.Stream[T], table postgres.Table) { in.Write("out", postgres.Append[T](table)) })
}

// compareUpserts writes each key twice. Its loop copies batches as large as the sink's into a
// temporary table, and merges them. Unlike the sink, it knows that no batch has a key twice.
func (s shape[T]) compareUpserts(b *testing.B, n, batch int, constraints string) {
	at := s.at
	s.at = func(i uint64) T { return at(i % uint64(n/2)) }
	others := s.names()[1:]
	merge := fmt.Sprintf("insert into t table inbox on conflict (id) do update set (%s) = (excluded.%s); truncate inbox",
		strings.Join(others, ", "), strings.Join(others, ", excluded."))
	s.compare(b, n, n/2, constraints,
		func(r *rig, conn *pgx.Conn) {
			_, err := conn.Exec(b.Context(), "create temporary table inbox (like t)")
			for from := 0; from < n && err == nil; from += batch {
				s.copyRows(r, conn, "inbox", from, from+batch)
				_, err = conn.Exec(b.Context(), merge)
			}
			r.must(err)
		},
		func(in stream.Stream[T], table postgres.Table) { postgres.Upsert(in, "out", table, "id") })
}

// compareUpsertsOfArrays is compareUpserts against the other fast loop, which sends each column of a batch as an array.
func compareUpsertsOfArrays(b *testing.B, n, batch int, constraints string) {
	const upsert = `insert into t select * from unnest($1::bigint[], $2::text[], $3::bigint[], $4::float8[], $5::timestamptz[])
		on conflict (id) do update set (account, cents, rate, at) = (excluded.account, excluded.cents, excluded.rate, excluded.at)`
	s := payments
	s.at = func(i uint64) payment { return paymentAt(i % uint64(n/2)) }
	s.compare(b, n, n/2, constraints,
		func(r *rig, conn *pgx.Conn) {
			ids, accounts, cents, rates, times := make([]int64, batch), make([]string, batch), make([]int64, batch), make([]float64, batch), make([]time.Time, batch)
			for from := 0; from < n; from += batch {
				for i := range batch {
					p := s.at(uint64(from + i))
					ids[i], accounts[i], cents[i], rates[i], times[i] = p.ID, p.Account, p.Cents, p.Rate, p.At
				}
				_, err := conn.Exec(b.Context(), upsert, pgx.QueryExecModeCacheStatement, ids, accounts, cents, rates, times)
				r.must(err)
			}
		},
		func(in stream.Stream[payment], table postgres.Table) { postgres.Upsert(in, "out", table, "id") })
}

// cost is what a load took: on the clock, and of the processors, in this process and the server together.
type cost struct{ wall, cpu time.Duration }

func (s shape[T]) compare(b *testing.B, n, keys int, constraints string, loop func(*rig, *pgx.Conn), write func(stream.Stream[T], postgres.Table)) {
	r := newRigOn(b, server, "create table t ("+strings.Join(s.columns, ", ")+constraints+") with (autovacuum_enabled = off)")
	// measure returns a digest of the rows that a load has left.
	measure := func(total *cost, load func()) string {
		server.Administer(b, "checkpoint")
		began, cpu := time.Now(), cpuTime(r)
		load()
		total.wall += time.Since(began)
		total.cpu += cpuTime(r) - cpu
		defer r.Exec("truncate t")
		return r.Lines("select count(*), sum(hashtext(t::text)) from t")[0]
	}
	var bare, job cost
	for b.Loop() {
		want := measure(&bare, func() {
			conn := r.Connect()
			loop(r, conn)
			r.must(conn.Close(b.Context()))
		})
		r.newRun()
		r.run.Storage, r.run.Interval = storage.Dir(b.TempDir()), 5*time.Second
		got := measure(&job, func() {
			r.must(r.try(func(job *stream.Job) { write(stream.Read(job, "in", generator.New(uint64(n), s.at)), r.table) }))
		})
		if got != want || !strings.HasPrefix(got, fmt.Sprint(keys, "|")) {
			b.Fatalf("the job left rows with the count and digest %s, and the loop %s; want %d rows", got, want, keys)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(n*b.N)/job.wall.Seconds(), "rows/s")
	b.ReportMetric(float64(n*b.N)/bare.wall.Seconds(), "bare-rows/s")
	b.ReportMetric(100*bare.wall.Seconds()/job.wall.Seconds(), "%-of-bare")
	b.ReportMetric(100*bare.cpu.Seconds()/job.cpu.Seconds(), "%-of-bare-by-cpu")
}

func cpuTime(r *rig) time.Duration {
	var own syscall.Rusage
	r.must(syscall.Getrusage(syscall.RUSAGE_SELF, &own))
	return time.Duration(own.Utime.Nano()+own.Stime.Nano()) + server.CPUTime(r)
}
