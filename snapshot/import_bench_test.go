package snapshot

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/weirstream/weir/checkpoint/storage"
)

// BenchmarkImport reads 10 million keys from a file, and writes a savepoint with them. Run it alone and with
// -benchtime 1x, since peak-MiB is that of the whole process, on Linux.
func BenchmarkImport(b *testing.B) {
	const keys = 10_000_000
	for _, kind := range []struct{ name, header, line string }{
		{"JSON", "", `{"state":"users/cart","key":"user-%d","value":{"Owner":"Ann Smith","Cents":%d}}` + "\n"},
		{"CSV", "key,Owner,Cents\n", "user-%d,Ann Smith,%d\n"},
	} {
		b.Run(kind.name, func(b *testing.B) {
			file := must(os.Create(filepath.Join(b.TempDir(), "entries")))
			defer file.Close()
			w := bufio.NewWriter(file)
			fmt.Fprint(w, kind.header)
			for i := range keys {
				fmt.Fprintf(w, kind.line, i, i)
			}
			must(0, w.Flush())
			r := shop(b, 4, nil).open()
			for b.Loop() {
				must(file.Seek(0, io.SeekStart))
				d := r.NewDraft()
				must(0, d.Import(b.Context(), file, ImportOptions{State: "users/cart"}))
				report := must(r.WriteSavepoint(b.Context(), must(d.Finish(b.Context())), storage.Dir(b.TempDir())))
				if report.Tallies[0].Added != keys {
					b.Fatal(report)
				}
			}
			var usage syscall.Rusage
			must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
			b.ReportMetric(float64(keys*b.N)/b.Elapsed().Seconds(), "keys/s")
			b.ReportMetric(float64(usage.Maxrss)/1024, "peak-MiB")
		})
	}
}
