package stream

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Secret is the name of a file in the TaskManager's secrets folder. A job
// passes the name around, so that no password is in an argument, a log or a snapshot.
type Secret string

// Read returns the file's contents, without the line end that an editor adds.
// Call it from an OnOpen hook, so that each attempt gets the current value.
//
// Read opens the file each time, and also drops a byte order mark.
func (name Secret) Read(scope AnyScope) (string, error) {
	dir := scope.subtask().op.Place.SecretsDir
	if dir == "" {
		return "", fmt.Errorf("secret %q: there is no secrets folder: set --secrets or WEIR_SECRETS", string(name))
	}
	if !filepath.IsLocal(string(name)) {
		return "", fmt.Errorf("secret %q: not a name inside the secrets folder", string(name))
	}
	contents, err := os.ReadFile(filepath.Join(dir, string(name)))
	if err != nil {
		return "", fmt.Errorf("secret %q: %w", string(name), err)
	}
	return strings.TrimRight(strings.TrimPrefix(string(contents), "\uFEFF"), "\r\n"), nil
}
