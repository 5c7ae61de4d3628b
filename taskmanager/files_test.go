package taskmanager

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
)

func TestLogKeepsItsEndWithinABound(t *testing.T) {
	const segmentSize = 2 * maxLogAnswer
	dir := t.TempDir()
	var written strings.Builder
	for attempt := range 3 {
		log := openLog(dir, segmentSize)
		for i := range 500 {
			line := fmt.Sprintf("%d %d %s\n", attempt, i, strings.Repeat("x", 2000))
			written.WriteString(line)
			fmt.Fprint(log, line)
		}
	}
	for _, cursor := range []int64{0, 1} {
		var read string
		for data, next := []byte(nil), cursor; ; read += string(data) {
			var err error
			data, next, err = readLog(dir, next)
			if err != nil || len(data) > maxLogAnswer {
				t.Fatalf("read %d bytes, %v", len(data), err)
			} else if len(data) == 0 {
				break
			}
		}
		least, most := segmentSize, 2*segmentSize+8000
		if cursor == 0 {
			least, most = maxLogAnswer-4000, maxLogAnswer
		}
		if !strings.HasSuffix(written.String(), "\n"+read) || len(read) < least || len(read) > most {
			t.Errorf("from %d, read %d bytes: want the last %d to %d, in whole lines", cursor, len(read), least, most)
		}
	}
}

func TestOutletEndsThoughItsPipeIsHeldOpen(t *testing.T) {
	t.Parallel()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	defer w.Close()
	fmt.Fprint(w, "last words")
	o := &outlet{pipe: r}
	o.drain()
	_ = r.SetReadDeadline(time.Now()) // The reader has been busy for a long while.
	if got, err := io.ReadAll(o); err != nil || string(got) != "last words" {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestCrashReportKeepsTheCause(t *testing.T) {
	var r crashReport
	fmt.Fprint(&r, strings.Repeat("chatter\n", 2000), "last words\n")
	if got := r.String(); len(got) != crashReportSize || !strings.HasSuffix(got, "last words\n") {
		t.Errorf("kept %d bytes, or lost the end", len(got))
	}
	fmt.Fprint(&r, "fatal err")
	fmt.Fprint(&r, "or: concurrent map writes\n", strings.Repeat("goroutine 1\n", 2000))
	if got := r.String(); len(got) != crashReportSize || !strings.HasPrefix(got, "fatal error: concurrent") {
		t.Errorf("kept %d bytes, or lost the cause", len(got))
	}
}

func TestBinaryCacheDropsTheOldestAndMendsDamage(t *testing.T) {
	s, dir := storage.Memory(), t.TempDir()
	cache := newBinaryCache(dir, 8)
	fetch := func(contents string) string {
		return must(cache.fetch(t.Context(), s, must(checkpoint.WriteObject(t.Context(), s, contents, []byte(contents)))))
	}
	a, b := fetch("aaaa"), fetch("bbbb")
	if err := os.Chtimes(b, time.Time{}, time.Now().Add(-time.Hour)); err != nil {
		t.Fatal(err)
	}
	if c := fetch("cccc"); !exists(a) || exists(b) || !exists(c) {
		t.Errorf("the cache holds %v", must(os.ReadDir(dir)))
	}
	if err := os.Truncate(a, 1); err != nil {
		t.Fatal(err)
	}
	cache = newBinaryCache(dir, 8)
	if got := must(os.ReadFile(fetch("aaaa"))); string(got) != "aaaa" {
		t.Errorf("after a restart, would run %q", got)
	}
}
