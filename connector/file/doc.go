// Package file reads and writes lines, JSON Lines and CSV, in folders and in S3 buckets.
//
// A path is local, or s3://bucket/key. A source's path names a file, a folder
// or a glob. Sources and sinks are both exactly once. See docs/guides/files.md for the
// guarantee and its limits.
package file
