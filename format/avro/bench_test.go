package avro_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	lib "github.com/twmb/avro"

	"github.com/weirstream/weir/format/avro"
)

type parcel struct {
	ID       string    `avro:"id"`
	Sender   string    `avro:"sender"`
	Posted   time.Time `avro:"posted"`
	Town     string    `avro:"town"`
	Note     *string   `avro:"note"`
	Contents []article `avro:"contents"`
}

type article struct {
	Name  string `avro:"name"`
	Grams int64  `avro:"grams"`
}

// parcels have texts and lists of many lengths, so that the processor cannot learn one record by heart.
func parcels(longestText int) []parcel {
	dice := rand.New(rand.NewPCG(1, 2))
	text := func() string { return strings.Repeat("x", 1+dice.IntN(longestText)) }
	all := make([]parcel, 4096)
	for i := range all {
		p := parcel{ID: text(), Sender: text(), Posted: time.UnixMilli(dice.Int64N(1 << 41)).UTC(), Town: text()}
		for range dice.IntN(5) {
			p.Contents = append(p.Contents, article{text(), dice.Int64N(30_000)})
		}
		if dice.IntN(4) == 0 {
			p.Note = new(text())
		}
		all[i] = p
	}
	return all
}

func BenchmarkBesideTheLibrary(b *testing.B) {
	text := must(avro.Format[parcel]().Own()).Text
	theirs, decode, encode := lib.MustParse(text), decoderOf[parcel](text), encoderOf[parcel](text)
	for _, size := range []struct {
		name        string
		longestText int
	}{{"small", 24}, {"large", 2000}} {
		records := parcels(size.longestText)
		messages := make([][]byte, len(records))
		for i := range records {
			messages[i] = must(theirs.Encode(&records[i]))
		}
		var into parcel
		var buffer []byte
		run := func(name string, step func(i int) error) {
			b.Run(size.name+"/"+name, func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					into = parcel{}
					if err := step(i % len(records)); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
		run("read/weir", func(i int) error { return decode(messages[i], &into) })
		run("read/library", func(i int) error {
			_, err := theirs.Decode(messages[i], &into)
			return err
		})
		run("write/weir", func(i int) (err error) {
			buffer, err = encode(buffer[:0], &records[i])
			return err
		})
		run("write/library", func(i int) (err error) {
			buffer, err = theirs.AppendEncode(buffer[:0], &records[i])
			return err
		})
	}
}
