package formats

import (
	"bufio"
	"encoding/csv"
	"errors"
	"io"
	"strconv"
	"time"

	gojson "github.com/goccy/go-json"
)

// The loops do what a careful program would do by hand, for one known type.
type (
	readLoop[T any]  func(in io.Reader, take func(T)) error
	writeLoop[T any] func(out *bufio.Writer, records repeated[T]) error
)

const bufferBytes = 128 << 10

func scanLines(in io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(in)
	lines.Buffer(make([]byte, bufferBytes), 64<<20)
	return lines
}

func readLines(in io.Reader, take func(string)) error {
	lines := scanLines(in)
	for lines.Scan() {
		take(lines.Text())
	}
	return lines.Err()
}

func writeLines(out *bufio.Writer, lines repeated[string]) error {
	for line := range lines.all {
		_, _ = out.WriteString(*line) // Flush returns the error.
		_ = out.WriteByte('\n')
	}
	return nil
}

func readJSON[T any](in io.Reader, take func(T)) error {
	lines, record := scanLines(in), new(T)
	for lines.Scan() {
		var zero T
		*record = zero
		if err := gojson.Unmarshal(lines.Bytes(), record); err != nil {
			return err
		}
		take(*record)
	}
	return lines.Err()
}

func writeJSON[T any](out *bufio.Writer, records repeated[T]) error {
	encoder := gojson.NewEncoder(out)
	for record := range records.all {
		if err := encoder.Encode(record); err != nil {
			return err
		}
	}
	return nil
}

func readCSV[T any](parse func(cells []string) (T, error)) readLoop[T] {
	return func(in io.Reader, take func(T)) error {
		rows := csv.NewReader(bufio.NewReaderSize(in, bufferBytes))
		rows.ReuseRecord = true
		if _, err := rows.Read(); err != nil {
			return err
		}
		for {
			cells, err := rows.Read()
			if err == io.EOF {
				return nil
			} else if err != nil {
				return err
			}
			record, err := parse(cells)
			if err != nil {
				return err
			}
			take(record)
		}
	}
}

func writeCSV[T any](header []string, fill func(cells []string, record *T)) writeLoop[T] {
	return func(out *bufio.Writer, records repeated[T]) error {
		rows, cells := csv.NewWriter(out), make([]string, len(header))
		_ = rows.Write(header) // Flush returns the error.
		for record := range records.all {
			fill(cells, record)
			_ = rows.Write(cells)
		}
		return nil
	}
}

var (
	readReadings = readCSV(func(cells []string) (reading, error) {
		at, err1 := time.Parse(time.RFC3339, cells[1])
		count, err2 := strconv.ParseInt(cells[2], 10, 64)
		value, err3 := strconv.ParseFloat(cells[3], 64)
		valid, err4 := strconv.ParseBool(cells[4])
		return reading{cells[0], at, count, value, valid}, errors.Join(err1, err2, err3, err4)
	})
	writeReadings = writeCSV([]string{"sensor", "at", "count", "value", "valid"}, func(cells []string, r *reading) {
		cells[0], cells[1], cells[2] = r.Sensor, r.At.Format(time.RFC3339Nano), strconv.FormatInt(r.Count, 10)
		cells[3], cells[4] = strconv.FormatFloat(r.Value, 'f', -1, 64), strconv.FormatBool(r.Valid)
	})
	readArticles = readCSV(func(cells []string) (article, error) {
		id, err1 := strconv.ParseInt(cells[0], 10, 64)
		at, err2 := time.Parse(time.RFC3339, cells[1])
		score, err3 := strconv.ParseFloat(cells[4], 64)
		return article{id, at, cells[2], cells[3], score}, errors.Join(err1, err2, err3)
	})
	writeArticles = writeCSV([]string{"id", "at", "title", "body", "score"}, func(cells []string, a *article) {
		cells[0], cells[1], cells[2] = strconv.FormatInt(a.ID, 10), a.At.Format(time.RFC3339Nano), a.Title
		cells[3], cells[4] = a.Body, strconv.FormatFloat(a.Score, 'f', -1, 64)
	})
)
