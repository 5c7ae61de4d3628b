package formats

import (
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	pq "github.com/parquet-go/parquet-go"

	"github.com/weirstream/weir/connector/file/parquet"
	"github.com/weirstream/weir/stream"
)

// The Parquet rows have as many records as the JSON rows. Both sides compress with Snappy, and read a file that the library wrote.
func BenchmarkParquet(b *testing.B) {
	runParquet(b, "small_flat", newReading)
	runParquet(b, "large_flat", newArticle)
	runParquet(b, "small_nested", smallOrder)
	runParquet(b, "large_nested", largeOrder)
}

func runParquet[T any](b *testing.B, shape string, newRecord func(*rand.Rand) T) {
	b.Run(shape, func(b *testing.B) {
		records := distinctRecords(jsonContest[T]().records(b, newRecord).count(), newRecord)
		write := func(f *os.File) { must(b, writeParquet(f, records)) }
		b.Run("read", func(b *testing.B) {
			compareReads(b, records, parquet.Source[T], write, func(f *os.File, take func(T)) { must(b, readParquet(f, take)) })
		})
		b.Run("write", func(b *testing.B) {
			compareWrites(b, records, func(dir string) stream.Sink[T] { return parquet.Sink[T](dir) }, write, func(f *os.File) {
				var got tally[T]
				got.readAll(b, parquet.Source[T](f.Name()))
				got.check(b, records)
			})
		})
	})
}

// distinctRecords repeats only after more records than a page has, since Snappy would take no time over the repeats within one.
func distinctRecords[T any](count int, newRecord func(*rand.Rand) T) repeated[T] {
	const times = 6
	r, some := rand.New(rand.NewPCG(3, 4)), make([]T, count/times)
	for i := range some {
		some[i] = newRecord(r)
	}
	return repeated[T]{some, times}
}

func writeParquet[T any](f *os.File, records repeated[T]) error {
	w := pq.NewGenericWriter[T](f, pq.Compression(&pq.Snappy))
	for range records.times {
		if _, err := w.Write(records.some); err != nil {
			return err
		}
	}
	return w.Close()
}

func readParquet[T any](f *os.File, take func(T)) error {
	r, batch := pq.NewGenericReader[T](f), make([]T, 256)
	for {
		clear(batch) // The library would otherwise reuse the slices of records that were handed on.
		n, err := r.Read(batch)
		for _, record := range batch[:n] {
			take(record)
		}
		if err == io.EOF {
			return r.Close()
		} else if err != nil {
			return errors.Join(err, r.Close())
		}
	}
}
