// Hours archives the numbers in a growing file by the hour, as Parquet and as compressed JSON. Number n happened at n seconds after 1970.
package main

import (
	"flag"
	"fmt"
	"time"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/connector/file/parquet"
	"github.com/weirstream/weir/stream"
)

type row struct{ N int64 }

func main() {
	input := flag.String("input", "", "the file to follow")
	disk, bucket := flag.String("disk", "", "a local folder to write to"), flag.String("bucket", "", "an s3:// folder to write to")
	stream.Main("hours", func(job *stream.Job) {
		rows := stream.Read(job, "rows", file.JSON[row](*input, file.Follow(10*time.Millisecond), file.Rate(5000))).
			WithEventTime(func(r row) time.Time { return time.Unix(r.N, 0) })
		spread, hourly := stream.KeyBy(rows, func(r row) int64 { return r.N }), file.ByTime[row]("2006-01-02T15", time.UTC)
		for i, folder := range []string{*disk, *bucket} {
			spread.Write(fmt.Sprint("parquet-", i), parquet.Sink(folder+"/parquet", hourly))
			spread.Write(fmt.Sprint("json-", i), file.JSONSink(folder+"/json", hourly, file.Gzip[row](), file.Roll[row](1<<20, time.Hour)))
		}
	})
}
