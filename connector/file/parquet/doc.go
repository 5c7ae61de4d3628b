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
package parquet
