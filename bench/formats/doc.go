// Package formats times every file source and sink, in a job, beside a bare loop on the best Go library:
//
//	go test ./bench/formats -run '^$' -bench . -benchtime 5x
package formats
