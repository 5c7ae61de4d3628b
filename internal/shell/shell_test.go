package shell

import "testing"

func TestAdviceIsSafeToPaste(t *testing.T) {
	for text, want := range map[string]string{"in.txt:12": "in.txt:12", "it's $(here)": `'it'\''s $(here)'`, "a\n": "'a\n'", "": "''"} {
		if got := Quote(text); got != want {
			t.Errorf("Quote(%q) = %s, want %s", text, got, want)
		}
	}
}
