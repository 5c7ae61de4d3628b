package loops

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/weirstream/weir/bench/expected"
	"github.com/weirstream/weir/bench/nexmark/events"
)

// Written returns the answer that either engine has committed to a folder: its subtasks' totals, or the log of q10.
func Written(query, folder string) (expected.Answer, error) {
	var l loop
	err := filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), "."):
			return err
		case query == "q10":
			return l.readLog(path)
		}
		return eachLine(path, func(line string) error { return l.answer.Add([]byte(line)) })
	})
	return l.answer, err
}

// readLog reads a file of bids in a folder such as dt=2025-01-01/hm=00:00.
// Flink escapes that colon, writes no header, and quotes its times.
func (l *loop) readLog(path string) error {
	folder := filepath.Dir(path)
	name, unescapeErr := url.PathUnescape(filepath.Base(filepath.Dir(folder)) + "/" + filepath.Base(folder))
	start, parseErr := time.Parse("dt=2006-01-02/hm=15:04", name)
	if err := errors.Join(unescapeErr, parseErr); err != nil {
		return fmt.Errorf("%s is in no folder of a minute: %w", path, err)
	}
	return eachLine(path, func(line string) error {
		cells := strings.Split(line, ",")
		switch {
		case len(cells) != 5:
			return errors.New("a bid has five cells")
		case cells[0] == "Auction":
			return nil
		}
		var numbers [3]int64
		var errs [4]error
		for i := range numbers {
			numbers[i], errs[i] = strconv.ParseInt(cells[i], 10, 64)
		}
		text := strings.Trim(cells[3], `"`)
		if date, clock, ok := strings.Cut(text, " "); ok {
			text = date + "T" + clock + "Z"
		}
		var at time.Time
		at, errs[3] = time.Parse(time.RFC3339, text)
		l.emit(row.Ints(numbers[:]...).Time(events.Millis(at.UnixMilli())).Text(strings.Trim(cells[4], `"`)).Int(start.UnixMilli()))
		return errors.Join(errs[:]...)
	})
}

func eachLine(path string, take func(string) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	for lines.Scan() {
		if err := take(lines.Text()); err != nil {
			return fmt.Errorf("%s has the line %q: %w", path, lines.Text(), err)
		}
	}
	return lines.Err()
}
