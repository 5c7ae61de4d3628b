// Package states measures what keyed state costs a job, in CPU time for each record.
//
//	go test ./bench/states -bench . -benchtime 1x
package states
