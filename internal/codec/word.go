package codec

import "unsafe"

// FromWord is the inverse of [Key.Word], for an integer key.
func (c *Key[K]) FromWord(w uint64) (k K) {
	p := unsafe.Pointer(&k)
	switch w = (w - c.bias) ^ c.flip; unsafe.Sizeof(k) {
	case 8:
		*(*uint64)(p) = w
	case 4:
		*(*uint32)(p) = uint32(w)
	case 2:
		*(*uint16)(p) = uint16(w)
	case 1:
		*(*uint8)(p) = uint8(w)
	}
	return k
}
