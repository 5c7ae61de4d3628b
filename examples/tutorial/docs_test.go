package main

import (
	"bytes"
	"os"
	"testing"
)

func TestTheTutorialShowsTheseFiles(t *testing.T) {
	page, err := os.ReadFile("../../docs/start/tutorial.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"main.go", "main_test.go", "testdata/orders.jsonl"} {
		if text, err := os.ReadFile(name); err != nil || !bytes.Contains(page, text) {
			t.Errorf("docs/start/tutorial.md does not show %s as it is (%v)", name, err)
		}
	}
}
