package format

import "reflect"

// DynamicCSVFile is a [CSVFile] whose type of struct is known only when the program runs.
type DynamicCSVFile struct {
	table  *table
	record reflect.Value
}

// NewDynamicCSVFile returns a reader that is at the start of a file.
func NewDynamicCSVFile(record reflect.Type, options ...Option) (DynamicCSVFile, error) {
	t, err := newTable(record, settingsOf(options))
	return DynamicCSVFile{t, reflect.New(record).Elem()}, err
}

// Record returns the struct that each call of [DynamicCSVFile.Read] overwrites.
func (f DynamicCSVFile) Record() reflect.Value { return f.record }

// Read is as [CSVFile.Read].
func (f DynamicCSVFile) Read(text []byte, rest Rest) (Piece, error) {
	f.record.SetZero()
	return f.table.read(text, rest, f.record.Addr().UnsafePointer())
}

// End is as [CSVFile.End].
func (f DynamicCSVFile) End() error { return f.table.end() }
