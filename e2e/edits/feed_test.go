//go:build operations

package edits

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/renameio/v2"

	"github.com/weirstream/weir/e2e/cluster"
)

// arrive puts a file into a folder whole, as a watched folder needs.
func arrive(t *testing.T, dir, name, text string) {
	t.Helper()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := renameio.WriteFile(filepath.Join(dir, name), []byte(text), 0o600, renameio.WithTempDir(filepath.Dir(dir))); err != nil {
		t.Fatal(err)
	}
}

// awaitState waits until the job's last checkpoint shows some text for a key.
func awaitState(t *testing.T, c *cluster.Cluster, job, state, key, text string) {
	t.Helper()
	cluster.Eventually(t, fmt.Sprintf("%s to hold %s for %s", state, text, key), func() bool {
		return strings.Contains(c.Run("state", "get", job, state, key).Stdout, text)
	})
}
