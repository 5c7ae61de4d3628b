//go:build connectors

package cdc_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/weirstream/weir/internal/pgtest"
	"github.com/weirstream/weir/stream"
)

type payment struct {
	ID      int64
	Account string
	Cents   int64
	Rate    float64
	At      time.Time
}

const (
	paymentsSchema = `create table t (id bigint primary key, account text, cents bigint, rate float8, at timestamptz) with (autovacuum_enabled = off);
		alter table t replica identity full;`
	payments = 500_000
)

// insertPayments adds all payments, in transactions of the given size. The cents of each are its id.
func insertPayments(perTransaction int) string {
	return fmt.Sprintf(`do $$ begin for n in 1..%d by %d loop
		insert into t select i, left(md5(i::text), 12), i, i %% 100 / 7.0, to_timestamp(1800000000 + i) from generate_series(n, n + %[2]d - 1) i;
		commit; end loop; end $$`, payments, perTransaction)
}

const allCents = payments * (payments + 1) / 2

// BenchmarkSource times a whole job, from its start to its last record, and a bare loop that reads the same rows into the same struct.
// For the log, that loop uses pglogrepl. For the first copy, it is one query through pgx.
func BenchmarkSource(b *testing.B) {
	for _, size := range []int{1, 1000} {
		b.Run(fmt.Sprint("log/rows-in-a-transaction=", size), func(b *testing.B) {
			r := newRigOn[payment](b, server, paymentsSchema+"insert into t values (0, '', 0, 0, now())")
			r.start()
			r.await(1)
			r.crash()
			r.awaitFreeSlot()
			r.Exec(insertPayments(size))
			compare(b, r, func() int64 { return bareLog(r) })
		})
	}
	b.Run("copy", func(b *testing.B) {
		r := newRigOn[payment](b, server, paymentsSchema)
		r.Exec(insertPayments(payments))
		r.Exec("vacuum analyze t")
		compare(b, r, func() int64 { return bareCopy(r) })
	})
}

// compare has neither side confirm anything, so each turn reads the same rows.
func compare(b *testing.B, r *rig[payment], bare func() (cents int64)) {
	var took [2]time.Duration
	for b.Loop() {
		for i, read := range []func() int64{bare, func() int64 { return wholeJob(r) }} {
			began := time.Now()
			if cents := read(); cents != allCents {
				b.Fatalf("the cents add up to %d, want %d", cents, allCents)
			}
			took[i] += time.Since(began)
			r.crash()
			r.awaitFreeSlot()
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(payments*b.N)/took[1].Seconds(), "rows/s")
	b.ReportMetric(float64(payments*b.N)/took[0].Seconds(), "bare-rows/s")
	b.ReportMetric(100*took[0].Seconds()/took[1].Seconds(), "%-of-bare")
}

func wholeJob(r *rig[payment]) int64 {
	sum := make(chan int64, 1)
	r.startJob(func(job *stream.Job) {
		r.keep(stream.FlatMap(r.read(job), summing(sum)))
	})
	select {
	case cents := <-sum:
		return cents
	case <-r.attempt.Done():
		r.Fatal(r.attempt.Wait())
		return 0
	}
}

// summing emits nothing, and sends the sum once it has seen all payments.
func summing(sum chan<- int64) func(stream.Change[payment], func(stream.Change[payment])) {
	var rows, cents int64
	return func(c stream.Change[payment], _ func(stream.Change[payment])) {
		rows, cents = rows+1, cents+c.Row.Cents
		if rows == payments {
			sum <- cents
		}
	}
}

func bareCopy(r *rig[payment]) (cents int64) {
	var p payment
	rows, _ := r.Connect().Query(r.Context(), "table t", pgx.QueryExecModeCacheStatement)
	_, err := pgx.ForEachRow(rows, []any{&p.ID, &p.Account, &p.Cents, &p.Rate, &p.At}, func() error {
		cents += p.Cents
		return nil
	})
	r.must(err)
	return cents
}

func bareLog(r *rig[payment]) (cents int64) {
	config, err := pgx.ParseConfig(r.URL + "&replication=database")
	r.must(err)
	config.Password = pgtest.Password
	client, err := pgx.ConnectConfig(r.Context(), config)
	r.must(err)
	conn := client.PgConn()
	defer conn.Close(r.Context())
	r.must(pglogrepl.StartReplication(r.Context(), conn, r.table.Slot, 0, pglogrepl.StartReplicationOptions{
		PluginArgs: []string{"proto_version '1'", "publication_names '" + r.table.Slot + "'"},
	}))
	for rows := 0; rows < payments; {
		received, err := conn.Frontend().Receive()
		data, ok := received.(*pgproto3.CopyData)
		if !ok {
			r.Fatal(received, err)
		}
		if data.Data[0] != pglogrepl.XLogDataByteID {
			continue
		}
		logged, _ := pglogrepl.ParseXLogData(data.Data[1:])
		message, _ := pglogrepl.Parse(logged.WALData)
		if insert, ok := message.(*pglogrepl.InsertMessage); ok {
			rows, cents = rows+1, cents+paymentOf(insert.Tuple.Columns).Cents
		}
	}
	return cents
}

func paymentOf(columns []*pglogrepl.TupleDataColumn) (p payment) {
	var at pgtype.Timestamptz
	_ = at.Scan(string(columns[4].Data))
	p.ID, _ = columns[0].Int64()
	p.Cents, _ = columns[2].Int64()
	p.Rate, _ = strconv.ParseFloat(string(columns[3].Data), 64)
	p.Account, p.At = string(columns[1].Data), at.Time
	return p
}
