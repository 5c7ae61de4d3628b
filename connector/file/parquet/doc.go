// Package parquet reads and writes structs as Parquet files, in folders and in S3 buckets, exactly once.
// Paths and options are those of package [file]. See docs/guides/parquet.md.
//
// A field's column is named by its parquet tag, its json tag or its own name, as [format.Fields] says.
//
//	Field                          Column
//	bool, integers, floats         The same type. An int has 64 bits, and a time.Duration counts nanoseconds
//	string, []byte, [N]byte        STRING, and binary of any or of that length
//	time.Time                      TIMESTAMP in microseconds and UTC. The tag's options are millis, nanos and date
//	decimal.Decimal (shopspring)   DECIMAL(38,9). The tag's option is decimal(precision,scale), with up to 38 digits
//	uuid.UUID (google)             UUID
//	encoding.TextMarshaler         STRING
//	json.RawMessage, interfaces    JSON
//	struct, slice or array, map    A group, LIST and MAP
//
// A nil pointer, slice, map or interface is null. A time's zone is not stored.
//
// A source reads those columns, and also:
//
//	Field                          Column
//	integers, floats               Any integer, and a DECIMAL with a scale of 0. A value that the field cannot hold rejects its row
//	float64                        FLOAT
//	string                         ENUM, JSON, UUID and binary. A value that is not UTF-8 rejects its row
//	time.Time                      TIMESTAMP in any unit, DATE and INT96. One with no zone is taken as UTC
//	time.Duration                  TIME, as the time since midnight
//	decimal.Decimal                Any DECIMAL or integer
//	encoding.TextUnmarshaler       STRING. That includes times, decimals and UUIDs
//	slice or array                 The older layouts of LIST, and a repeated field
package parquet
