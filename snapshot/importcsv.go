package snapshot

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"time"

	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/internal/codec"
)

// A csvLayout is the columns of one state's entries: those of the key, the map key and the value, and then the
// expiry if the state has a TTL. A struct has a column for each field.
type csvLayout struct {
	key, mapKey, value []codec.Cell
	fields             []reflect.StructField
}

func newCSVLayout(v *view, options ImportOptions) (l *csvLayout, err error) {
	if v.key == nil || v.value == nil && !v.isTimer() {
		return nil, errors.New("only keyed values, lists, maps, timers and broadcast tables can be read from CSV")
	}
	cellsOf := func(schema *codec.Schema) []codec.Cell {
		if schema == nil {
			return nil
		}
		cells, misfit := schema.Cells()
		err = cmp.Or(err, misfit)
		return cells
	}
	l = &csvLayout{key: cellsOf(v.key), mapKey: cellsOf(v.mapKey), value: cellsOf(v.value)}
	if v.isTimer() {
		l.value = []codec.Cell{{Type: reflect.TypeFor[time.Time]()}}
	}
	l.addColumns(cmp.Or(options.KeyColumn, "key"), l.key...)
	l.addColumns("map_key", l.mapKey...)
	l.addColumns(cmp.Or(options.ValueColumn, "value"), l.value...)
	if v.TtlMicros != 0 {
		l.addColumns("expires,optional", codec.Cell{Type: reflect.TypeFor[*time.Time]()})
	}
	return l, err
}

func (l *csvLayout) addColumns(name string, cells ...codec.Cell) {
	for _, cell := range cells {
		tag := reflect.StructTag(fmt.Sprintf("csv:%q", cmp.Or(cell.Field, name)))
		l.fields = append(l.fields, reflect.StructField{Name: fmt.Sprint("Column", len(l.fields)+1), Type: cell.Type, Tag: tag})
	}
}

// fill overwrites e with the entry that a row stands for.
func (l *csvLayout) fill(e *Entry, row reflect.Value) error {
	value := len(l.key) + len(l.mapKey)
	e.Key = codec.AppendCellsJSON(e.Key[:0], l.key, row, 0)
	e.Value, e.Expires = codec.AppendCellsJSON(e.Value[:0], l.value, row, value), ""
	if l.mapKey != nil {
		e.MapKey = codec.AppendCellsJSON(e.MapKey[:0], l.mapKey, row, len(l.key))
	}
	if last := value + len(l.value); last < len(l.fields) && !row.Field(last).IsNil() {
		e.Expires = row.Field(last).Interface().(*time.Time).Format(time.RFC3339Nano)
	}
	if string(e.Key) == `""` {
		return errors.New("the key's cell is empty")
	}
	return nil
}

// totalsKey matches the JSON of a key that is likelier to label a row of totals.
var totalsKey = regexp.MustCompile(`(?i)^"((grand )?totals?|sum):?"$`)

func (d *Draft) importCSV(ctx context.Context, rows *bufio.Scanner, options ImportOptions) error {
	p, err := d.patchNamed(options.State)
	if err != nil {
		return fmt.Errorf("line 1: it is not JSON, and to read it as CSV, %w", err)
	}
	layout, err := newCSVLayout(p.view, options)
	if err != nil {
		return p.blame(fmt.Errorf("%w: import lines of JSON, as dump prints them", err))
	}
	file, err := format.NewDynamicCSVFile(reflect.StructOf(layout.fields), options.CSV...)
	if err != nil {
		return p.blame(err)
	}
	var piece format.Piece
	rows.Split(func(text []byte, atEOF bool) (advance int, row []byte, err error) {
		rest := format.NoMore
		if !atEOF {
			text, rest = wholeLines(text), format.MoreNow
		}
		if len(text) == 0 {
			return 0, nil, nil
		}
		piece, err = file.Read(text, rest)
		if piece.Bytes == 0 {
			return 0, nil, err
		}
		return piece.Bytes, text[:piece.Bytes], err
	})
	var e Entry
	line, lastRecord := int64(1), int64(0)
	for ; rows.Scan(); line += int64(piece.Lines) {
		if !piece.IsRecord {
			continue
		}
		err := layout.fill(&e, file.Record())
		if err == nil {
			err = d.put(ctx, p, &e, line)
		}
		if err != nil {
			return atLine(line, p.blame(err))
		}
		lastRecord = line
	}
	if rows.Err() == nil && totalsKey.Match(e.Key) {
		return atLine(lastRecord, fmt.Errorf("the last row has the key %s, as a spreadsheet's row of totals does: remove it, or move it up if it is a real key", e.Key))
	}
	return cmp.Or(atLine(line, rows.Err()), file.End())
}

// wholeLines cuts off a last line that may go on. So may a carriage return at the very end.
func wholeLines(text []byte) []byte {
	return text[:bytes.LastIndexAny(bytes.TrimSuffix(text, []byte("\r")), "\r\n")+1]
}
