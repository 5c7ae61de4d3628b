package format

// The functions here and in jsonstrings.go check JSON's grammar. Each takes the text and an index into
// it, and returns the index after what it has read, or failed.

// maxDepth is how deep objects and arrays may nest, as in package json.
const maxDepth = 10000

// spaceEnd passes over white space.
func spaceEnd(b []byte, i int) int {
	for uint(i) < uint(len(b)) && b[i] <= ' ' && (b[i] == ' ' || b[i] == '\n' || b[i] == '\t' || b[i] == '\r') {
		i++
	}
	return i
}

// byteAt returns zero, which the grammar has nowhere, for an index that is failed or past the end.
func byteAt(b []byte, i int) byte {
	if uint(i) < uint(len(b)) {
		return b[i]
	}
	return 0
}

func wordEnd(b []byte, i int, word string) int {
	if len(b)-i >= len(word) && string(b[i:i+len(word)]) == word {
		return i + len(word)
	}
	return failed
}

func numberEnd(s string, i int) int {
	if s[i] == '-' {
		i++
	}
	end := digitsEnd(s, i)
	if end == i || s[i] == '0' && end > i+1 {
		return failed
	}
	if end < len(s) && s[end] == '.' {
		i, end = end+1, digitsEnd(s, end+1)
		if end == i {
			return failed
		}
	}
	if end < len(s) && s[end]|0x20 == 'e' {
		i = end + 1
		if i < len(s) && (s[i] == '+' || s[i] == '-') {
			i++
		}
		end = digitsEnd(s, i)
		if end == i {
			return failed
		}
	}
	return end
}

// shortNumberAt is readShortNumber with JSON's rules: no leading zero, and nothing more of the number after it.
func shortNumberAt(b []byte, i int) (shortNumber, int) {
	n, end := readShortNumber(view(b), i)
	if n.negative {
		i++
	}
	if next := byteAt(b, end); next == '.' || next|0x20 == 'e' || byteAt(b, i) == '0' && isDigit(byteAt(b, i+1)) {
		return n, failed
	}
	return n, end
}

// colonEnd reads the colon after a name, with the space around it.
func colonEnd(b []byte, i int) int {
	i = spaceEnd(b, i)
	if byteAt(b, i) != ':' {
		return failed
	}
	return spaceEnd(b, i+1)
}

// firstItem reads the bracket at i. It returns where the first item starts, or else the end of an empty object or array.
func firstItem(b []byte, i int, closer byte) (next int, more bool) {
	i = spaceEnd(b, i+1)
	if byteAt(b, i) == closer {
		return i + 1, false
	}
	return i, true
}

// nextItem reads what follows an item. It returns where the next starts, or else the end of the object or array.
func nextItem(b []byte, i int, closer byte) (next int, more bool) {
	if uint(i+1) < uint(len(b)) && i >= 0 && b[i] == ',' && b[i+1] > ' ' {
		return i + 1, true
	}
	return nextItemAfterSpace(b, i, closer)
}

func nextItemAfterSpace(b []byte, i int, closer byte) (next int, more bool) {
	i = spaceEnd(b, i)
	switch byteAt(b, i) {
	case ',':
		return spaceEnd(b, i+1), true
	case closer:
		return i + 1, false
	}
	return failed, false
}

// valueEnd reads any value. The depth counts the objects and arrays around it.
func valueEnd(b []byte, i, depth int) int {
	switch c := byteAt(b, i); c {
	case '"':
		return stringEnd(b, i)
	case '{', '[':
		if depth >= maxDepth {
			return failed
		}
		closer := c + '}' - '{'
		i, more := firstItem(b, i, closer)
		for more {
			if c == '{' {
				if byteAt(b, i) != '"' {
					return failed
				}
				i = colonEnd(b, stringEnd(b, i))
			}
			i, more = nextItem(b, valueEnd(b, i, depth+1), closer)
		}
		return i
	case 't':
		return wordEnd(b, i, "true")
	case 'f':
		return wordEnd(b, i, "false")
	case 'n':
		return wordEnd(b, i, "null")
	case 0:
		return failed
	}
	return numberEnd(view(b), i)
}
