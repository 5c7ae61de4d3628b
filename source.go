// Package weir holds the source of the packages that jobs import, so that
// `weir new` can give a job the version that its cluster runs, however the
// command was installed. To write a job, start with package stream.
package weir

import "embed"

// Source is this module, less the JobManager, the command and all examples but the starter.
//
//go:embed LICENSE go.mod go.sum examples/starter/*.go
//go:embed api/*/*.go checkpoint/*.go checkpoint/*/*.go client/*.go client/reads/*.go
//go:embed connector format internal/*/*.go network/*.go
//go:embed snapshot/*.go state/*.go state/*/*.go state/*/*/*.go stream/*.go stream/*/*.go taskmanager/*.go taskmanager/*/*.go
var Source embed.FS
