package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"

	"github.com/parquet-go/parquet-go"

	"github.com/weirstream/weir/e2e/cluster"
)

// parquet is files, with Parquet as the output.
func (in *inputs) parquet(t cluster.T, l load) ends {
	input, output := in.folder(t, l), t.TempDir()
	return ends{[]string{"--input", input, "--output", output, "--format", "parquet"}, committedLines(t, input), rowsAsJSON(t, output)}
}

// rowsAsJSON reads a folder of Parquet files whose columns are plain numbers, booleans and strings.
func rowsAsJSON(t cluster.T, dir string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for data := range committedFiles(t, dir) {
			file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
			check(t, err)
			reader, rows, columns := parquet.NewReader(file), make([]parquet.Row, 256), file.Schema().Columns()
			for err == nil {
				var count int
				count, err = reader.ReadRows(rows)
				for _, row := range rows[:count] {
					if !yield(rowAsJSON(t, row, columns)) {
						return
					}
				}
			}
			if !errors.Is(err, io.EOF) {
				check(t, err)
			}
		}
	}
}

func rowAsJSON(t cluster.T, row parquet.Row, columns [][]string) []byte {
	line := make([]byte, 0, 1024)
	for _, cell := range row {
		var value any
		switch cell.Kind() {
		case parquet.Boolean:
			value = cell.Boolean()
		case parquet.Int64:
			value = cell.Int64()
		case parquet.Double:
			value = cell.Double()
		case parquet.ByteArray:
			value = string(cell.ByteArray())
		default:
			t.Fatalf("wrong answer: column %s has %+v", columns[cell.Column()], cell)
		}
		text, err := json.Marshal(value)
		check(t, err)
		line = append(append(line, `,"`+columns[cell.Column()][0]+`":`...), text...)
	}
	line[0] = '{'
	return append(line, '}')
}
