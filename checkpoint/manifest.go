package checkpoint

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/plan"
)

// A stored message is its magic, a big-endian uint32 version, and its protobuf encoding.
const (
	manifestMagic  = "WEIRMANI"
	partMagic      = "WEIRPART"
	messageVersion = 1
)

// partReaders is how many parts are read at once.
const partReaders = 16

// WriteManifest stores m under name, in one try.
func WriteManifest(ctx context.Context, s storage.Storage, name string, m *weirpb.Manifest) (*weirpb.File, error) {
	return writeMessage(ctx, s, name, manifestMagic, m)
}

// ReadManifest reads and verifies a manifest, in one try.
func ReadManifest(ctx context.Context, s storage.Storage, f *weirpb.File) (*weirpb.Manifest, error) {
	m := &weirpb.Manifest{}
	if err := readMessage(ctx, s, f, manifestMagic, m); err != nil {
		return nil, err
	}
	return m, nil
}

// WritePart stores p under name, in one try.
func WritePart(ctx context.Context, s storage.Storage, name string, p *weirpb.Part) (*weirpb.File, error) {
	return writeMessage(ctx, s, name, partMagic, p)
}

// FilesOf returns the files that a part needs: keyed state and staged output.
func FilesOf(p *weirpb.Part) []*weirpb.File {
	var files []*weirpb.File
	for _, operator := range p.GetOperators() {
		files = append(files, operator.GetKeyed().GetFiles()...)
		for _, commit := range operator.Commits {
			files = append(files, commit.Files...)
		}
	}
	return files
}

// Snapshot is a manifest and its parts, in the manifest's order. The manifest lacks its outlines, which would
// not hold for a snapshot that is made from this one.
type Snapshot struct {
	Manifest *weirpb.Manifest
	// Stored has the manifest's plan, compiled, and the parts.
	plan.Stored

	// partsOf holds the positions in Parts of the parts that have an operator, by its id.
	partsOf map[string][]int
}

// ReadSnapshot reads and verifies a manifest and all its parts, in one try.
func ReadSnapshot(ctx context.Context, s storage.Storage, manifest *weirpb.File) (*Snapshot, error) {
	return readSnapshot(ctx, s, manifest, func(*weirpb.Manifest) map[string]*weirpb.Part { return nil })
}

// readSnapshot reads a manifest, and those of its parts for whose checksum standIns has nothing.
func readSnapshot(ctx context.Context, s storage.Storage, manifest *weirpb.File, standIns func(*weirpb.Manifest) map[string]*weirpb.Part) (*Snapshot, error) {
	m, err := ReadManifest(ctx, s, manifest)
	if err != nil {
		return nil, err
	}
	parts := make([]*weirpb.Part, len(m.Parts))
	if err := eachPart(ctx, s, manifest, m, standIns(m), func(i int, part *weirpb.Part) { parts[i] = part }); err != nil {
		return nil, err
	}
	m.Outlines = nil
	snap := &Snapshot{Manifest: m, Stored: plan.Stored{Plan: plan.Compile(m.Plan), Parts: parts}, partsOf: map[string][]int{}}
	for i, part := range parts {
		for _, saved := range part.Operators {
			snap.partsOf[saved.Operator] = append(snap.partsOf[saved.Operator], i)
		}
	}
	return snap, nil
}

// ReadFileList returns a manifest's parts and the files that they need, in one try. Unlike
// [ReadSnapshot] it keeps no part in memory, since a part holds operator state and records in flight.
func ReadFileList(ctx context.Context, s storage.Storage, manifest *weirpb.File) ([]*weirpb.File, error) {
	m, err := ReadManifest(ctx, s, manifest)
	if err != nil {
		return nil, err
	}
	files := make([][]*weirpb.File, len(m.Parts))
	err = eachPart(ctx, s, manifest, m, nil, func(i int, part *weirpb.Part) { files[i] = append(FilesOf(part), m.Parts[i]) })
	return slices.Concat(files...), err
}

// eachPart reads and verifies the parts of m, which was read from manifest. It calls visit for several at once.
// It does not read a part whose checksum is in standIns.
func eachPart(ctx context.Context, s storage.Storage, manifest *weirpb.File, m *weirpb.Manifest, standIns map[string]*weirpb.Part, visit func(int, *weirpb.Part)) error {
	if int(m.Parallelism) > len(m.Parts) && len(m.Parts) > 0 {
		return &DamageError{manifest.Name, fmt.Sprintf("has %d parts for %d subtasks", len(m.Parts), m.Parallelism)}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(partReaders)
	for i, f := range m.Parts {
		if part := standIns[string(f.Sha256)]; part != nil {
			visit(i, part)
			continue
		}
		group.Go(func() error {
			part := &weirpb.Part{}
			if err := readMessage(ctx, s, f, partMagic, part); err != nil {
				return err
			}
			if part.Subtask >= m.Parallelism {
				return &DamageError{f.Name, fmt.Sprintf("is for subtask %d of only %d", part.Subtask, m.Parallelism)}
			}
			visit(i, part)
			return nil
		})
	}
	return group.Wait()
}

// Operator returns an operator as it was stored, and what each of its subtasks
// saved, which is nil for one that saved nothing. Both results are nil if the
// snapshot has no such operator, or is nil itself.
func (s *Snapshot) Operator(id string) (*weirpb.Operator, []*weirpb.OperatorSnapshot) {
	if s == nil {
		return nil, nil
	}
	operator := s.Plan.Operator(id)
	if operator == nil {
		return nil, nil
	}
	subtasks := make([]*weirpb.OperatorSnapshot, s.Manifest.Parallelism)
	if s.Parts == nil {
		return operator.Operator, subtasks // A worker frees the parts once it has restored them.
	}
	for _, i := range s.partsOf[id] {
		for _, saved := range s.Parts[i].Operators {
			if saved.Operator == id {
				subtasks[s.Parts[i].Subtask] = saved
			}
		}
	}
	return operator.Operator, subtasks
}

func writeMessage(ctx context.Context, s storage.Storage, name, magic string, m proto.Message) (*weirpb.File, error) {
	data, err := encodeMessage(magic, m)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", name, err)
	}
	return WriteObject(ctx, s, name, data)
}

func readMessage(ctx context.Context, s storage.Storage, f *weirpb.File, magic string, m proto.Message) error {
	data, err := ReadObject(ctx, s, f)
	if err != nil {
		return err
	}
	return decodeMessage(f.Name, data, magic, m)
}

func encodeMessage(magic string, m proto.Message) ([]byte, error) {
	header := binary.BigEndian.AppendUint32([]byte(magic), messageVersion)
	return proto.MarshalOptions{Deterministic: true}.MarshalAppend(header, m)
}

func decodeMessage(name string, data []byte, magic string, m proto.Message) error {
	rest, ok := bytes.CutPrefix(data, []byte(magic))
	if !ok || len(rest) < 4 {
		return &DamageError{name, "does not start with " + magic}
	}
	if version := binary.BigEndian.Uint32(rest); version != messageVersion {
		return &DamageError{name, fmt.Sprintf("has format %d, and this release reads %d: use a newer Weir", version, messageVersion)}
	}
	if err := proto.Unmarshal(rest[4:], m); err != nil {
		return &DamageError{name, err.Error()}
	}
	return nil
}
