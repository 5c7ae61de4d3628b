package entries

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/weirstream/weir/checkpoint"
)

func sampleEntries() []Entry {
	key := func(state, key, sub string) []byte {
		return Address{[]byte(state), 258, []byte(key), []byte(sub)}.Append(nil)
	}
	return []Entry{
		{Clear, key("m", "k", ""), nil, Never},
		{Put, key("m", "k", ""), []byte{1}, -2},
		{Delete, key("m", "k", "a"), nil, Never},
		{Put, key("v", "", ""), []byte{2, 3}, Never},
	}
}

// sampleFile is sampleEntries in version 1, which every release must read.
const sampleFile = "WEIRENT\x01" +
	"\x02\x00\x06\x00\x01m\x01\x02\x01k" + "\x03\x06\x00\x01\x03\x01" + "\x01\x06\x01\x00a" + "\x00\x01\x04\x02v\x01\x02\x00\x02\x03" + "\xff"

func encodeEntries(t *testing.T, entries []Entry) []byte {
	var file bytes.Buffer
	w := NewWriter(&file)
	for _, e := range entries {
		if err := w.Write(&e); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Finish(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func decodeEntries(file io.Reader) (entries []Entry, _ error) {
	for r := NewReader(file, "sample"); ; {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return entries, err
		}
		entries = append(entries, Entry{e.Op, append([]byte(nil), e.Key...), append([]byte(nil), e.Value...), e.Expires})
	}
}

func TestEntryFileFormatIsFixed(t *testing.T) {
	if got := encodeEntries(t, sampleEntries()); string(got) != sampleFile {
		t.Fatalf("wrote %q, want %q", got, sampleFile)
	}
	if got, err := decodeEntries(iotest.OneByteReader(strings.NewReader(sampleFile))); err != nil || !reflect.DeepEqual(got, sampleEntries()) {
		t.Fatalf("read %v, %v", got, err)
	}
}

func TestEntriesMayBeLargerThanTheBuffer(t *testing.T) {
	address := Address{[]byte("wide"), 1, bytes.Repeat([]byte("k"), 70_000), []byte("sub")}
	want := append(sampleEntries(), Entry{Put, address.Append(nil), make([]byte, 1<<20), 5})
	got, err := decodeEntries(bytes.NewReader(encodeEntries(t, want)))
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("read %d other entries, and %v", len(got), err)
	}
	if parsed, ok := ParseAddress(got[len(got)-1].Key); !ok || !reflect.DeepEqual(parsed, address) {
		t.Fatal("the key does not parse to its parts")
	}
}

func TestEntryWriterRefusesDisorder(t *testing.T) {
	entries := sampleEntries()
	for i := range entries {
		for j := range i + 1 {
			w := NewWriter(io.Discard)
			if w.Write(&entries[i]) != nil || w.Write(&entries[j]) == nil {
				t.Errorf("entry %d is accepted after entry %d", j, i)
			}
		}
	}
}

func TestDamagedEntryFilesAreRefused(t *testing.T) {
	files := map[string]string{
		sampleFile + "x": "malformed",
		"WEIRENT\x02":    "upgrade Weir",
		"PK\x03\x04....": "not an entry file",
		"WEIRENT\x01\x00\x00\x01\x00b\x00\x00\x01\x00a\xff": "out of order",
		"WEIRENT\x01\x00\x00\x01\xff\xff\xff\xff\x01a\xff":  "truncated",
	}
	for n := range len(sampleFile) {
		files[sampleFile[:n]] = "sample"
	}
	for file, want := range files {
		_, err := decodeEntries(strings.NewReader(file))
		if _, damaged := errors.AsType[*checkpoint.DamageError](err); !damaged || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want damage with %q", file, err, want)
		}
	}
}

func FuzzEntryReader(f *testing.F) {
	f.Add([]byte(sampleFile))
	f.Fuzz(func(t *testing.T, file []byte) {
		entries, err := decodeEntries(bytes.NewReader(file))
		if _, damaged := errors.AsType[*checkpoint.DamageError](err); err != nil && !damaged {
			t.Fatal(err)
		}
		for _, e := range entries {
			ParseAddress(e.Key)
		}
		if again, err := decodeEntries(bytes.NewReader(encodeEntries(t, entries))); err != nil || !reflect.DeepEqual(again, entries) {
			t.Fatalf("%v became %v, %v", entries, again, err)
		}
	})
}
