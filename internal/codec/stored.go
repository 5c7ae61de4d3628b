package codec

// ConversionFrom returns the conversion to c's type from a schema as snapshots store it, which may be an older one.
func (c *Codec[T]) ConversionFrom(stored string) (*Conversion, error) {
	schema, err := ParseSchema(stored)
	if err != nil {
		return nil, err
	}
	return NewConversion(schema, c.Schema())
}

// DecoderFrom returns a function that decodes values which were stored under that schema.
func (c *Codec[T]) DecoderFrom(stored string) (func([]byte) (T, error), error) {
	conversion, err := c.ConversionFrom(stored)
	if err != nil {
		return nil, err
	}
	return func(encoded []byte) (value T, err error) {
		if !conversion.Identical() {
			encoded, err = conversion.Append(nil, encoded)
		}
		if err == nil {
			err = c.Decode(encoded, &value)
		}
		return value, err
	}, nil
}

// SameSchema reports whether two stored schemas differ in nothing but how values are shown as text.
func SameSchema(a, b string) bool { return a == b || withoutText(a) == withoutText(b) }

func withoutText(stored string) string {
	s, err := ParseSchema(stored)
	if err != nil {
		return stored
	}
	s.root.every(func(s *shape) bool {
		s.Text, s.Names = "", nil
		return true
	})
	return s.String()
}
