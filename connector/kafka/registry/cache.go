package registry

import (
	"cmp"
	"sync"
)

// defaultLimit is how many entries a cache holds, unless it has a limit of its own.
const defaultLimit = 1024

// cache keeps what never changes. When it is full, a new entry takes the place of a random one. It is safe for concurrent use.
type cache[K comparable, V any] struct {
	limit   int
	mu      sync.Mutex
	entries map[K]V
}

// get returns a key's value, and calls find if it has none. It keeps no error.
func (c *cache[K, V]) get(key K, find func() (V, error)) (V, error) {
	c.mu.Lock()
	value, ok := c.entries[key]
	c.mu.Unlock()
	if ok {
		return value, nil
	}
	value, err := find()
	if err != nil {
		return value, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.entries = map[K]V{}
	}
	for other := range c.entries {
		if len(c.entries) < cmp.Or(c.limit, defaultLimit) {
			break
		}
		delete(c.entries, other)
	}
	c.entries[key] = value
	return value, nil
}
