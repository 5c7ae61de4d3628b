//go:build cgo

package pebble

// With cgo, Pebble takes its block cache from the C allocator.
const blocksOffHeap = true
