package stream_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weirstream/weir/stream"
)

// readSecret runs an attempt of a job that reads a secret.
func readSecret(r *rig, name stream.Secret) (value string, err error) {
	r.start(1, copyTo(closedTopic(1, 1), func(s *stream.Subtask) func(int) error {
		s.OnOpen(func(context.Context) (err error) {
			value, err = name.Read(s)
			return err
		})
		return discard[int](s)
	}))
	err = r.attempt.Wait()
	return value, err
}

func TestASecretIsReadAtEachAttemptAsAnEditorSavedIt(t *testing.T) {
	r := newRig(t, time.Hour)
	r.run.SecretsDir = t.TempDir()
	for saved, want := range map[string]string{
		"hunter2": "hunter2", "hunter3\n": "hunter3", "\uFEFFhunter4\r\n": "hunter4", " hunter 5 \n": " hunter 5 ", "hunter\n6\n": "hunter\n6",
	} {
		if err := os.WriteFile(filepath.Join(r.run.SecretsDir, "db"), []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := readSecret(r, "db"); got != want || err != nil {
			t.Errorf("%q was read as %q, %v", saved, got, err)
		}
	}

	objects, err := r.run.Storage.List(t.Context(), "")
	if err != nil || len(objects) == 0 {
		t.Fatalf("the checkpoint has %d files: %v", len(objects), err)
	}
	for _, object := range objects {
		file, err := r.run.Storage.Get(t.Context(), object.Name)
		if err != nil {
			t.Fatal(err)
		}
		if data, _ := io.ReadAll(file); bytes.Contains(data, []byte("hunter")) {
			t.Errorf("%s holds the secret", object.Name)
		}
		file.Close()
	}
}

func TestASecretThatIsMissingOrOutsideTheFolderIsRefusedByName(t *testing.T) {
	r, dir := newRig(t, time.Hour), t.TempDir()
	_, err := readSecret(r, "db")
	mentions(t, err, `secret "db"`, "--secrets")

	outside := filepath.Join(dir, "outside")
	if err := os.WriteFile(outside, []byte("hunter2"), 0o600); err != nil {
		t.Fatal(err)
	}
	r.run.SecretsDir = filepath.Join(dir, "secrets")
	_, err = readSecret(r, "db")
	mentions(t, err, `secret "db"`, "no such file")
	for _, name := range []string{"../outside", outside, ""} {
		_, err := readSecret(r, stream.Secret(name))
		mentions(t, err, "not a name inside the secrets folder")
	}
}
