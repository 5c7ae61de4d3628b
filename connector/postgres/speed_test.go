//go:build connectors

package postgres_test

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/connector/postgres"
	"github.com/weirstream/weir/stream"
)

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

// BenchmarkSink times a whole job, from its start to its last commit, and a bare
// COPY of the same rows into the same table. Each has one connection.
func BenchmarkSink(b *testing.B) {
	const columns = "id bigint, account text, cents bigint, rate float8, at timestamptz"
	appendTo := func(in stream.Stream[payment], table postgres.Table) {
		in.Write("out", postgres.Append[payment](table))
	}
	upsertInto := func(in stream.Stream[payment], table postgres.Table) { postgres.Upsert(in, "out", table, "id") }
	b.Run("append", func(b *testing.B) { compare(b, 3_000_000, columns, appendTo) })
	b.Run("append-indexed", func(b *testing.B) { compare(b, 1_000_000, columns+", primary key (id)", appendTo) })
	b.Run("upsert", func(b *testing.B) { compare(b, 500_000, columns+", primary key (id)", upsertInto) })
}

func compare(b *testing.B, n int, columns string, write func(stream.Stream[payment], postgres.Table)) {
	r := newRigOn(b, server, "create table t ("+columns+") with (autovacuum_enabled = off)")
	conn := r.Connect()
	timed := func(load func() error) time.Duration {
		began := time.Now()
		r.must(load())
		took := time.Since(began)
		if got := r.Int("select count(*) from t"); got != n {
			b.Fatalf("%d rows of %d arrived", got, n)
		}
		r.Exec("truncate t")
		return took
	}
	var bare, job time.Duration
	for b.Loop() {
		bare += timed(func() error {
			values := make([]any, 5)
			_, err := conn.CopyFrom(b.Context(), pgx.Identifier{"t"}, []string{"id", "account", "cents", "rate", "at"},
				pgx.CopyFromSlice(n, func(i int) ([]any, error) {
					p := paymentAt(uint64(i))
					values[0], values[1], values[2], values[3], values[4] = p.ID, p.Account, p.Cents, p.Rate, p.At
					return values, nil
				}))
			return err
		})
		r.newRun()
		r.run.Storage, r.run.Interval = storage.Dir(b.TempDir()), 5*time.Second
		job += timed(func() error {
			return r.try(func(job *stream.Job) { write(stream.Read(job, "in", generator.New(uint64(n), paymentAt)), r.table) })
		})
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(n*b.N)/job.Seconds(), "rows/s")
	b.ReportMetric(float64(n*b.N)/bare.Seconds(), "bare-rows/s")
	b.ReportMetric(100*bare.Seconds()/job.Seconds(), "%-of-bare")
}
