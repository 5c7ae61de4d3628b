// Package trouble puts a [weirpb.Trouble] into words.
//
// A trouble is something that is wrong with a job or the cluster right now, but
// has not ended an attempt. Most troubles are calls that failed and are being
// retried. A trouble travels as a typed value from the worker to `weir status`,
// `weir why` and the dashboard, and only [Sentence] turns it into text.
package trouble

import (
	"slices"
	"strconv"
	"strings"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

// Sentence describes a trouble in one line, such as
//
//	tm-1: operator "out": commit checkpoint 7: connection refused
func Sentence(t *weirpb.Trouble) string {
	operator, action := "", t.Action
	if t.Operator != "" {
		operator = "operator " + strconv.Quote(t.Operator)
	}
	if t.Position != "" {
		action += " " + t.Position
	}
	parts := []string{t.Taskmanager, operator, action, t.Error, t.Remedy}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

// Sentences returns the [Sentence] of each trouble.
func Sentences(troubles []*weirpb.Trouble) (sentences []string) {
	for _, t := range troubles {
		sentences = append(sentences, Sentence(t))
	}
	return sentences
}

// SameCall reports whether two troubles are about the same call. Their errors may differ, since each try has its own.
func SameCall(a, b *weirpb.Trouble) bool {
	return a.Taskmanager == b.Taskmanager && a.Operator == b.Operator && a.Kind == b.Kind && a.Action == b.Action && a.Position == b.Position
}

// A Report is a message that lists troubles: a worker's stats, a job's status or the cluster's status.
type Report interface {
	GetTroubleDetails() []*weirpb.Trouble
	GetTroubles() []string
}

// In returns the troubles of a report, whichever release of Weir made it.
func In(report Report) []*weirpb.Trouble {
	troubles := report.GetTroubleDetails()
	if len(troubles) > 0 {
		return troubles
	}
	for _, sentence := range report.GetTroubles() {
		troubles = append(troubles, decodeFirstRelease(sentence))
	}
	return troubles
}

// OldestCall returns for how long a call of a MapAsync has been failing, or zero if none is.
func OldestCall(report Report) (age time.Duration) {
	for _, t := range report.GetTroubleDetails() {
		if t.Kind == weirpb.Trouble_ASYNC_CALL {
			age = max(age, t.Age.AsDuration())
		}
	}
	return age
}
