// Package transcript plays tests that are written as stories in text files.
//
// A file starts with a comment, and then has stories, with a blank line before each. A story is
// a title and then one command on each line. After an arrow comes the answer that the command must give:
//
//	One channel needs no waiting
//	  send 0 a
//	  work -> a
package transcript

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Player acts out the commands of one story, and returns their answers.
type Player interface {
	Play(verb string, args []string) string
}

// Run plays each story in the files that match a pattern, as a subtest with a new player.
func Run(t *testing.T, pattern string, newPlayer func() Player) {
	files, err := filepath.Glob(pattern)
	if len(files) == 0 {
		t.Fatalf("no file matches %s: %v", pattern, err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, story := range strings.Split(strings.TrimSpace(string(text)), "\n\n")[1:] {
			lines := strings.Split(story, "\n")
			t.Run(lines[0], func(t *testing.T) {
				player := newPlayer()
				for i, line := range lines[1:] {
					command, want, _ := strings.Cut(line, "->")
					words := strings.Fields(command)
					if got := player.Play(words[0], words[1:]); got != strings.TrimSpace(want) {
						t.Fatalf("%s: got %q at command %d:\n%s", file, got, i+1, line)
					}
				}
			})
		}
	}
}
