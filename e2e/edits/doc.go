// Package edits tests edits of state, erasure, bootstrap and backfill on real processes. It needs the build tag "operations".
package edits
