package checkpoint

import "path/filepath"

// NotesDir returns a folder beside the copies that [Copies.Prune] leaves alone. It may not exist yet.
func (c *Copies) NotesDir() string { return filepath.Join(c.dir, "notes") }
