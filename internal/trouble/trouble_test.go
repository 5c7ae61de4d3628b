package trouble

import (
	"testing"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
)

func TestSentenceLeavesOutWhatIsUnknown(t *testing.T) {
	for want, trouble := range map[string]*weirpb.Trouble{
		`tm: operator "a: b": commit checkpoint 7: no`: {Taskmanager: "tm", Operator: "a: b", Action: "commit", Position: "checkpoint 7", Error: "no"},
		"write to etcd: no":                            {Action: "write to etcd", Error: "no"},
		"a file is lost: bring it back":                {Error: "a file is lost", Remedy: "bring it back"},
	} {
		if got := Sentence(trouble); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestSentencesOfTheFirstReleaseAreKeptWhole(t *testing.T) {
	for sentence, want := range map[string]*weirpb.Trouble{
		`operator "a\": b": commit checkpoint 7: dial: no`: {Kind: weirpb.Trouble_COMMIT, Operator: `a": b`, Action: "commit", Position: "checkpoint 7", Error: "dial: no"},
		`operator "in": open: commit checkpoint 7`:         {Kind: weirpb.Trouble_OPERATOR, Operator: "in", Action: "open", Error: "commit checkpoint 7"},
		"upload chk-1-1/part: 503":                         {Action: "upload chk-1-1/part", Error: "503"},
		`operator "cut`:                                    {Action: `operator "cut`},
	} {
		got := In(&weirpb.Stats{Troubles: []string{sentence}})
		if len(got) != 1 || !proto.Equal(got[0], want) || Sentence(got[0]) != sentence {
			t.Errorf("%s became %v", sentence, got)
		}
	}
}

func TestTypedTroublesAreNotReadFromTheirSentences(t *testing.T) {
	typed := []*weirpb.Trouble{{Kind: weirpb.Trouble_OPERATOR, Operator: "out", Action: "commit checkpoint 1 of my own", Error: "no"}}
	got := In(&weirpb.Stats{TroubleDetails: typed, Troubles: Sentences(typed)})
	if len(got) != 1 || got[0] != typed[0] {
		t.Errorf("got %v", got)
	}
}
