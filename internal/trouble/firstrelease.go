package trouble

import (
	"strconv"
	"strings"

	weirpb "github.com/weirstream/weir/api/proto"
)

// decodeFirstRelease reads a trouble from a job that was built with Weir's first release.
// Such a job sends only a sentence, of the fixed form `[operator "ID": ]ACTION: ERROR`.
func decodeFirstRelease(sentence string) *weirpb.Trouble {
	t := &weirpb.Trouble{}
	if rest, ok := strings.CutPrefix(sentence, "operator "); ok {
		if quoted, err := strconv.QuotedPrefix(rest); err == nil {
			t.Kind = weirpb.Trouble_OPERATOR
			t.Operator, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it.
			sentence = strings.TrimPrefix(rest[len(quoted):], ": ")
		}
	}
	t.Action, t.Error, _ = strings.Cut(sentence, ": ")
	if t.Operator != "" && strings.HasPrefix(t.Action, "commit checkpoint ") {
		t.Kind, t.Action, t.Position = weirpb.Trouble_COMMIT, "commit", strings.TrimPrefix(t.Action, "commit ")
	}
	return t
}
