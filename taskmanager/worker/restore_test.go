package worker

import (
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
)

func TestOnlyARestartIsKnownToKeepTheKeyFunctions(t *testing.T) {
	own, other := &weirpb.Location{Folder: "run"}, &weirpb.Location{Folder: "another run"}
	for what, deploy := range map[string]*weirpb.Deploy{
		"restart": {Storage: own, Restore: &weirpb.Deploy_Restore{Location: own}},
		"upgrade": {Storage: own, Restore: &weirpb.Deploy_Restore{Location: own}, OnTrial: true},
		"new run": {Storage: own, Restore: &weirpb.Deploy_Restore{Location: other}},
	} {
		if got := NewAttempt(Config{Deploy: deploy}).share().SameVersion; got != (what == "restart") {
			t.Errorf("%s: SameVersion is %v", what, got)
		}
	}
}
