package format

// stringBlocks copies strings out of a read buffer. Short strings share a small
// block, which saves most allocations. So a string that a job keeps in its state
// keeps at most one block alive, and never the buffer.
type stringBlocks struct {
	blockBytes int
	// block[:used] holds strings that were given out, and never changes.
	block []byte
	used  int
}

// fieldBlockBytes is the size of a block for a record's fields. It holds those of about one small record.
const fieldBlockBytes = 128

func (s *stringBlocks) copy(text []byte) string {
	if len(text) == 0 {
		return ""
	}
	if len(text) > len(s.block)-s.used {
		if len(text) > s.blockBytes/2 {
			return string(text)
		}
		s.block, s.used = make([]byte, s.blockBytes), 0
	}
	room := s.block[s.used:]
	s.used += len(text)
	return view(room[:copy(room, text)])
}
