package file

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/s3test"
	"github.com/weirstream/weir/stream"
)

// awaitListings returns once the job has listed its input three times, and has read what it could.
// It adds files whose one line starts with "marker".
func (r *rig) awaitListings() {
	r.Helper()
	for range 3 {
		marker := "marker" + rand.Text()
		if strings.HasPrefix(r.in, s3Scheme) {
			upload(r.T, r.in+"/"+marker, marker+"\n")
		} else {
			r.drop(marker, marker+"\n")
		}
		r.until("a marker is committed", func() bool { return slices.Contains(r.committed(), marker) })
	}
}

// settlesOn checks that the job commits these lines, besides markers, and then no more.
func (r *rig) settlesOn(want ...string) {
	r.Helper()
	rows := func() []string {
		return slices.DeleteFunc(r.committed(), func(line string) bool { return strings.HasPrefix(line, "marker") })
	}
	r.until(fmt.Sprint(len(want), " rows are committed"), func() bool { return len(rows()) >= len(want) })
	r.awaitListings()
	same(r, rows(), want)
}

func (r *rig) rename(from, to string) {
	r.Helper()
	must(r, os.Rename(r.path(from), r.path(to)))
}

func removeObject(t *testing.T, url string) {
	t.Helper()
	files, name, err := storeOf(url)
	must(t, err)
	must(t, files.remove(t.Context(), name))
}

func TestAnUploadThatStallsAndIsRenamedGivesEachRowOnce(t *testing.T) {
	for _, working := range []string{"day.csv._COPYING_", "day.csv.part", "day.csv.Xf3a9Q", "upload-81"} {
		for _, crash := range []bool{false, true} {
			t.Run(fmt.Sprint(working, " crash=", crash), func(t *testing.T) {
				r := newRig(t)
				r.copyLines(r.in, Watch(often), impatient)
				r.start(3)
				var want []string
				for day := range 3 { // The tool uses the same working name each time.
					r.append(working, fmt.Sprintf("p1,%d\np2,12", day))
					r.awaitListings()
					if crash {
						r.crash()
					}
					r.append(working, fmt.Sprintf("345\np3,%d\n", day))
					r.rename(working, fmt.Sprint("day", day, ".csv"))
					if crash {
						r.start(2 + day)
					}
					want = append(want, fmt.Sprint("p1,", day), "p2,12345", fmt.Sprint("p3,", day))
					r.settlesOn(want...)
				}
			})
		}
	}
}

func TestAnUploadThatIsLinkedIntoPlaceGivesEachRowOnce(t *testing.T) {
	r := newRig(t)
	r.copyLines(r.in, Watch(often), impatient)
	r.start(2).drop("upload-81", "1\n")
	r.settlesOn("1")
	must(t, os.Link(r.path("upload-81"), r.path("day")))
	r.awaitListings()
	must(t, os.Remove(r.path("upload-81")))
	r.append("day", "2\n")
	r.settlesOn("1", "2")
}

func TestAnAbandonedUploadIsNotRead(t *testing.T) {
	r := newRig(t)
	r.copyLines(r.in, Watch(often), impatient)
	r.start(1).write("day.csv.part", "1\n2")
	r.awaitListings()
	must(t, os.Remove(r.path("day.csv.part")))
	r.drop("day.csv", "1\n22\n")
	r.settlesOn("1", "22")
}

func TestAnObjectThatIsMovedGivesEachRowOnce(t *testing.T) {
	r := newRig(t)
	r.in = s3test.New(t).Use(t) + "/in"
	upload(t, r.in+"/upload-81", "1\n")
	r.copyLines(r.in, Watch(often))
	r.start(2).settlesOn("1")
	upload(t, r.in+"/day", "1\n")
	r.awaitListings()
	removeObject(t, r.in+"/upload-81")
	r.settlesOn("1")

	// The same bytes are new if they come well after the old object went.
	removeObject(t, r.in+"/day")
	r.awaitListings()
	upload(t, r.in+"/next day", "1\n")
	r.settlesOn("1", "1")
}

func TestAFileThatStallsAtAnyByteIsReadWhole(t *testing.T) {
	want := []string{"p1,é", "p2,12345", "p3,7"}
	for name, save := range savings {
		if name == "no last end" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			r, whole := newRig(t), save(joined(want))
			if name == "gzip, joined" { // Between two members it is a whole archive, so cut it after a line.
				whole = gzipped(joined(want[:1])) + gzipped(joined(want[1:]))
			}
			for cut := range len(whole) {
				r.write(fmt.Sprint(cut), whole[:cut])
			}
			r.copyLines(r.in, Watch(often), impatient)
			r.start(1).awaitListings()
			for cut := range len(whole) {
				r.append(fmt.Sprint(cut), whole[cut:])
			}
			r.settlesOn(slices.Repeat(want, len(whole))...)
		})
	}
}

func TestALastLineWithNoEndIsReadAfterTheWait(t *testing.T) {
	const wait = 300 * time.Millisecond
	r := newRig(t)
	r.copyLines(r.in, Watch(often), impatient, UploadWait(wait))
	r.start(1)
	info, err := os.Stat(r.write("day.part", "1\n2"))
	must(t, err)
	r.commits("1", "2")
	if waited := time.Since(info.ModTime()); waited < wait {
		t.Errorf("it was read after %v", waited)
	}
	r.append("day.part", "3\n")
	r.fails("day.part", "its last line was read and then grew")
}

func TestAStalledCSVRowIsReadWhole(t *testing.T) {
	type note struct{ ID, Text string }
	const whole = "Notes\nid,text\n1,\"a\nb\"\n"
	r := newRig(t)
	for cut := range len(whole) {
		r.write(fmt.Sprint(cut), whole[:cut])
	}
	r.drop("last", "id,text\n2,c\n")
	r.build = func(job *stream.Job) {
		stream.Read(job, "in", CSV[note](r.in, Watch(often), impatient)).Write("out", JSONSink[note](r.out))
	}
	r.start(1).until("the last file is read", func() bool { return len(r.committed()) > 0 })
	for cut := range len(whole) {
		r.append(fmt.Sprint(cut), whole[cut:])
	}
	r.commits(append(slices.Repeat([]string{`{"ID":"1","Text":"a\nb"}`}, len(whole)), `{"ID":"2","Text":"c"}`)...)
}

func TestAFileThatGoesBeforeItSettlesIsNoLossButOneThatStalledIs(t *testing.T) {
	r := newRig(t)
	r.write("fleeting", "no")
	r.copyLines(r.in, Watch(often), func(c *sourceConfig) { c.settle = 500 * time.Millisecond })
	r.start(1).checkpoint()
	must(t, os.Remove(r.path("fleeting")))
	r.write("stalled", "1\n2")
	r.settlesOn("1")
	must(t, os.Remove(r.path("stalled")))
	r.fails(r.path("stalled"), "it is gone")
}

func TestSpreadSharesTheFilesAmongTheSubtasks(t *testing.T) {
	r, want := newRig(t), numbered(20)
	for _, line := range want {
		r.drop(line, line+"\n")
	}
	r.copyLines(r.in, Watch(often), Spread())
	r.start(2).commits(want...)
	if second := linesIn(t, r.out+"/*-0001-001-*"); len(second) == 0 || len(second) == len(want) {
		t.Errorf("the second subtask read %d of %d files", len(second), len(want))
	}
}

func TestAWatchedFileThatComesBackChangedAnywhereIsRead(t *testing.T) {
	old := numbered(1000)
	changed := slices.Concat(old[:300], []string{strings.ToUpper(old[300][:4]) + old[300][4:]}, old[301:])
	for _, name := range []string{"plain", "gzip", "s3", "crash", "unseen"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			put, remove := func(text string) { r.drop("prices", text) }, func() { must(t, os.Remove(r.path("prices"))) }
			switch name {
			case "gzip":
				put = func(text string) { r.drop("prices", gzipped(text)) }
			case "unseen":
				remove = func() {} // The next file takes its place before any listing misses it.
			case "s3":
				r.in = s3test.New(t).Use(t) + "/in"
				put, remove = func(text string) { upload(t, r.in+"/prices", text) }, func() { removeObject(t, r.in+"/prices") }
			}
			put(joined(old))
			r.copyLines(r.in, Watch(often))
			r.start(2).settlesOn(old...)
			for _, contents := range [][]string{old, changed} { // The same contents are not read again.
				remove()
				r.awaitListings()
				if name == "crash" {
					r.crash()
				}
				put(joined(contents))
				if name == "crash" {
					r.start(1)
				}
				r.awaitListings()
			}
			r.settlesOn(slices.Concat(old, changed)...)
		})
	}
}

func TestAnEditFarBeforeThePositionIsNoticed(t *testing.T) {
	for name, option := range map[string]Option{"Watch": Watch(often), "Follow": Follow(often)} {
		for _, down := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " down=", down), func(t *testing.T) {
				r, lines := newRig(t), numbered(1000)
				r.drop("prices", joined(lines))
				r.copyLines(r.in, option, impatient)
				r.start(1).settlesOn(lines...)
				if down {
					r.crash()
				}
				// The size, the inode and the date stay as they were.
				f, err := os.OpenFile(r.path("prices"), os.O_WRONLY, 0)
				must(t, err)
				info, err := f.Stat()
				must(t, err)
				_, err = f.WriteString("L")
				must(t, err)
				must(t, f.Close())
				must(t, os.Chtimes(r.path("prices"), time.Time{}, info.ModTime()))
				if down {
					r.start(1)
				}
				r.fails(r.path("prices"), "rewritten")
			})
		}
	}
}

func TestWhatSparkAndHadoopHideIsLeftOutUnlessThePathNamesIt(t *testing.T) {
	names := []string{"part-0", "_day=1/part-1", "_temporary/0/part-0", "_SUCCESS", "a/_spark_metadata/0", "part-2._COPYING_"}
	local, bucket := newRig(t), s3test.New(t).Use(t)
	for _, name := range names {
		local.write("out/"+name, name)
		upload(t, bucket+"/out/"+name, name)
	}
	for pattern, want := range map[string][]string{
		"/out":            names[:2],
		"/out/*":          names[:2],
		"/out/_temporary": names[2:3],
		"/out/_S*":        names[3:4],
		"/*/*._COPYING_":  names[5:],
	} {
		for _, root := range []string{local.in, bucket} {
			r := newRig(t)
			r.copyLines(root + pattern)
			r.start(2).finish()
			same(t, r.committed(), want)
		}
	}
}
