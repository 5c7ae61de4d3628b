package lsm

import (
	"runtime"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// Shared is what several databases have in common, so that their memory does not
// grow with their number. It holds nothing while none is open.
type Shared struct {
	blockBytes int64

	mu     sync.Mutex
	open   int
	blocks *pebble.Cache
	files  *pebble.FileCache
}

// NewShared gives its databases one block cache of so many bytes.
func NewShared(blockBytes int64) *Shared { return &Shared{blockBytes: blockBytes} }

// join sets the shared parts of a database's options. Call leave when the database is closed.
func (s *Shared) join(o *pebble.Options) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == 0 {
		s.blocks, s.files = pebble.NewCache(s.blockBytes), pebble.NewFileCache(runtime.GOMAXPROCS(0), openFiles)
	}
	s.open++
	o.Cache, o.FileCache = s.blocks, s.files
}

func (s *Shared) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open--
	if s.open == 0 {
		s.files.Unref()
		s.blocks.Unref()
	}
}
