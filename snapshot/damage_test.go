package snapshot

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/state/entries"
)

func wantDamage(t *testing.T, err error, file, reason string) {
	t.Helper()
	if damage, ok := errors.AsType[*checkpoint.DamageError](err); !ok || damage.Name != file || !strings.Contains(damage.Reason, reason) {
		t.Errorf("got %v, want damage to %s: %s", err, file, reason)
	}
}

func check(t *testing.T, s storage.Storage, manifest *weirpb.File) error {
	r, err := Open(t.Context(), s, manifest, t.TempDir())
	if err == nil {
		_, err = r.Check(t.Context())
	}
	return err
}

func TestDamageToAnyFileIsRefusedByName(t *testing.T) {
	f := shop(t, 2, shopChain())
	manifest := f.seal()
	must(0, Verify(t.Context(), f.storage, manifest))
	for _, object := range must(f.storage.List(t.Context(), "")) {
		if object.Name == checkpoint.MarkName(manifest) {
			continue
		}
		sound := contents(t, f.storage, object.Name)
		flipped := slices.Clone(sound)
		flipped[len(flipped)/2] ^= 1
		for reason, data := range map[string][]byte{"checksum": flipped, "truncated": sound[:len(sound)-1], "longer": append(sound, 0), "missing": nil} {
			must(0, f.storage.Delete(t.Context(), object.Name))
			if data != nil {
				must(checkpoint.WriteObject(t.Context(), f.storage, object.Name, data))
			}
			wantDamage(t, Verify(t.Context(), f.storage, manifest), object.Name, reason)
			wantDamage(t, check(t, f.storage, manifest), object.Name, reason)
			for name, write := range writers(t) {
				if name == "Copy" || !strings.HasSuffix(object.Name, "staged") {
					wantDamage(t, write(f.storage, manifest, storage.Memory()), object.Name, reason)
				}
			}
		}
		must(checkpoint.WriteObject(t.Context(), f.storage, object.Name, sound))
	}
}

// These snapshots have the right checksums, as if a faulty or later release had written them.
func TestUnsoundSnapshotsAreRefusedByName(t *testing.T) {
	const manifest, part, entryFile = "chk-7-1/manifest", "chk-7-1/part-0", "chk-6-1/entries-0"
	users := func(f *fixture) *weirpb.OperatorSnapshot { return f.parts[0].Operators[1] }
	only := func(e entries.Entry) func(*fixture) {
		return func(f *fixture) { users(f).Keyed = f.keyed(allGroups, [][]entries.Entry{{e}}) }
	}
	cartState := func(f *fixture) *weirpb.State { return f.manifest.Plan.Operators[1].States[0] }
	for _, c := range []struct {
		spoil        func(*fixture)
		file, reason string
	}{
		{func(f *fixture) { f.manifest.Parallelism = 2 }, manifest, "1 parts for 2 subtasks"},
		{func(f *fixture) { f.manifest.Parallelism, f.parts = 1<<31, nil }, manifest, "parallelism"},
		{func(f *fixture) { f.manifest.Plan.Operators[2].Id = "users" }, manifest, "two operators"},
		{func(f *fixture) { cartState(f).Kind = 6 }, manifest, "newer Weir"},
		{func(f *fixture) { cartState(f).ValueSchema = `{"version":2}` }, manifest, "users/cart: read schema: it has version 2"},
		{func(f *fixture) { users(f).Keyed.Format = 3 }, part, "newer Weir"},
		{func(f *fixture) { users(f).Keyed.Groups = &weirpb.KeyGroups{End: 9} }, part, "key groups"},
		{func(f *fixture) { users(f).Operator = "nobody" }, part, "not in the plan"},
		{func(f *fixture) { users(f).States[0].Name = "cart" }, part, `no operator state "cart"`},
		{func(f *fixture) { f.parts = append(f.parts, f.parts[0]) }, "chk-7-1/part-1", "twice"},
		{func(f *fixture) { users(f).States[0].Items[0].Value = []byte{2} }, part, "users/rules"},
		{func(f *fixture) { users(f).Keyed.Files[0].Name = "../elsewhere" }, "../elsewhere", "folder"},
		{only(put("cart", "ann", nil, []byte{9})), entryFile, "users/cart"},
		{only(put("remind", "ann", nil, nil)), entryFile, "timer"},
		{only(put("stock", "ann", []byte{1}, value(1.0))), entryFile, "users/stock"},
		{only(entries.Entry{Key: entries.Address{State: []byte("log"), Key: []byte("ann")}.Append(nil), Value: value(""), Expires: entries.Never}), entryFile, "group"},
		{func(f *fixture) {
			users(f).Keyed.Files[0] = must(checkpoint.WriteObject(t.Context(), f.storage, entryFile, []byte("WEIRENT\x02\xff")))
		}, entryFile, "version 2"},
	} {
		f := shop(t, 1, shopChain())
		c.spoil(f)
		wantDamage(t, check(t, f.storage, f.seal()), c.file, c.reason)
	}
}

// FuzzRead gives the right checksums to whatever manifest, part and entry file it is handed.
func FuzzRead(f *testing.F) {
	seed := shop(f, 1, shopChain()[:1])
	file := seed.parts[0].Operators[1].Keyed.Files[0]
	f.Add(must(proto.Marshal(seed.manifest)), must(proto.Marshal(seed.parts[0])), contents(f, seed.storage, file.Name))
	f.Fuzz(func(t *testing.T, manifest, part, entries []byte) {
		s := shop(t, 1, nil)
		if proto.Unmarshal(manifest, s.manifest) != nil || proto.Unmarshal(part, s.parts[0]) != nil {
			return
		}
		for _, saved := range s.parts[0].Operators {
			saved.Commits = nil
			if saved.Keyed != nil {
				saved.Keyed.Files = []*weirpb.File{must(checkpoint.WriteObject(t.Context(), s.storage, file.Name, entries))}
			}
		}
		r, err := Open(t.Context(), s.storage, s.seal(), t.TempDir())
		if err != nil {
			return
		}
		_, _ = r.Summarize(t.Context())
		_, _ = r.Top(t.Context(), "", "value", 2)
		_, _ = lines(r.Lookup(t.Context(), "", "ann"))
		_ = plan.CompareAll(r.snap.Stored, plan.Compile(shopPlan()), plan.Drops{}, false)
		if count, err := r.Check(t.Context()); err == nil {
			if all, err := lines(r.Entries(t.Context(), "")); err != nil || int64(len(all)) != count {
				t.Fatalf("%d entries passed the check, and %d can be read: %v", count, len(all), err)
			}
			wantLines(t, Diff(t.Context(), r, r, ""))
		}
	})
}
