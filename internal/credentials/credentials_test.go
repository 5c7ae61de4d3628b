package credentials

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

func generate(t *testing.T) *Credentials {
	t.Helper()
	c, err := Generate()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestRacingCreatorsAgree(t *testing.T) {
	path := filepath.Join(t.TempDir(), "weir", "credentials.pem")
	files := make([][]byte, 4)
	var wg sync.WaitGroup
	for i := range files {
		wg.Go(func() {
			c, err := ReadOrCreate(path)
			if err != nil {
				t.Error(err)
				return
			}
			files[i] = c.PEM()
		})
	}
	wg.Wait()
	if len(slices.CompactFunc(files, bytes.Equal)) != 1 {
		t.Error("the creators got different credentials")
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("file: %v, %v", info, err)
	}
	if err := Create(path); !errors.Is(err, fs.ErrExist) {
		t.Errorf("Create over a file: %v", err)
	}
}

func TestParseRefusesIncompleteFiles(t *testing.T) {
	split := func(c *Credentials) (member, authority []byte) {
		i := bytes.LastIndex(c.PEM(), []byte("-----BEGIN"))
		return c.PEM()[:i], c.PEM()[i:]
	}
	member, authority := split(generate(t))
	_, otherAuthority := split(generate(t))
	for name, data := range map[string][]byte{
		"junk": []byte("junk"), "no key": authority, "no authority": member, "wrong authority": slices.Concat(member, otherAuthority),
	} {
		if _, err := Parse(data); err == nil {
			t.Errorf("accepted a file with %s", name)
		}
	}
}
