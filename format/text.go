package format

// lineBlockBytes is the size of a block that short lines share.
const lineBlockBytes = 1 << 10

// Text is the format of messages that are UTF-8 text. No option concerns it, but it reports their mistakes.
func Text(options ...Option) Format[string] {
	s := settingsOf(options)
	return Format[string]{
		NewDecoder: func() (Decoder[string], error) {
			blocks := stringBlocks{blockBytes: lineBlockBytes}
			return func(message []byte, record *string) error {
				if !isText(view(message)) {
					return ErrNotText
				}
				*record = blocks.copy(message)
				return nil
			}, s.err
		},
		NewEncoder: func() (Encoder[string], error) {
			return func(dst []byte, record *string) ([]byte, error) { return append(dst, *record...), nil }, s.err
		},
	}
}
