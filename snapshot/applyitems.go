package snapshot

import (
	"bytes"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/keygroup"
)

// An itemID tells apart the items of an operator state.
type itemID struct {
	key   string
	index uint32
}

func idOf(item *weirpb.OperatorState_Item) itemID { return itemID{string(item.Key), item.Index} }

// editItems applies the patch of an operator state to what each subtask saved.
func (p *patch) editItems(subtasks []*weirpb.OperatorSnapshot) {
	positional := (&view{State: p.state}).positional()
	identify := func(item *weirpb.OperatorState_Item, place int) itemID {
		switch {
		case positional:
			return itemID{index: uint32(place)}
		case p.state.Kind == weirpb.State_RAW_KEYED:
			return itemID{key: string(item.Key)}
		}
		return idOf(item)
	}
	put := make(map[itemID][]byte, len(p.Items))
	for i, item := range p.Items {
		put[identify(item.Item, i)] = item.Item.Value
	}
	p.tally.Added = int64(len(put))
	place, replaced := 0, map[itemID]bool{}
	goes := func(old *weirpb.OperatorState_Item) bool {
		id := identify(old, place)
		place++
		switch value, isPut := put[id]; {
		case isPut && !replaced[id]:
			replaced[id] = true
			p.tally.Added--
			if !bytes.Equal(value, old.Value) {
				p.tally.Changed++
			}
		case isPut:
		case p.Empties || slices.ContainsFunc(p.RemovedKeys, func(key []byte) bool { return bytes.Equal(key, old.Key) }):
			p.tally.Removed++
		default:
			return false
		}
		return true
	}
	shares := make([]*weirpb.OperatorState, len(subtasks))
	for i, saved := range subtasks {
		shares[i] = shareOf(saved, p.state.Name)
		var kept []*weirpb.OperatorState_Item
		for _, old := range shares[i].Items {
			if !goes(old) {
				kept = append(kept, old)
			}
		}
		shares[i].Items = kept
	}
	for _, item := range p.Items {
		// The last subtask takes the items of any later ones, which keeps them in order. A restore finds rows and
		// splits in subtask 0.
		owner := min(int(item.Subtask), len(shares)-1)
		if p.state.Kind == weirpb.State_RAW_KEYED {
			owner = keygroup.Owner(keygroup.Of(item.Item.Key), len(shares))
		}
		shares[owner].Items = append(shares[owner].Items, item.Item)
	}
}

// shareOf returns what a subtask saved of an operator state, which it adds if there is none.
func shareOf(saved *weirpb.OperatorSnapshot, name string) *weirpb.OperatorState {
	if i := slices.IndexFunc(saved.States, func(share *weirpb.OperatorState) bool { return share.Name == name }); i >= 0 {
		return saved.States[i]
	}
	saved.States = append(saved.States, &weirpb.OperatorState{Name: name})
	return saved.States[len(saved.States)-1]
}
