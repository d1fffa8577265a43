// Checks a published log with Go's sumdb packages, which know nothing of kistore.
//
//	checker LOG-FOLDER VERIFIER-KEY
package main

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// Go's paths have the tile height in them, and call entry bundles "data".
func read(folder string, tile tlog.Tile) []byte {
	path := strings.NewReplacer("tile/8/data", "tile/entries", "tile/8", "tile").Replace(tile.Path())
	return must(os.ReadFile(filepath.Join(folder, path)))
}

func main() {
	folder, verifier := os.Args[1], must(note.NewVerifier(os.Args[2]))
	signed := must(os.ReadFile(filepath.Join(folder, "checkpoint")))
	lines := strings.Split(must(note.Open(signed, note.VerifierList(verifier))).Text, "\n")
	size := must(strconv.ParseInt(lines[1], 10, 64))

	var stored []tlog.Hash
	hashes := tlog.HashReaderFunc(func(indexes []int64) (found []tlog.Hash, _ error) {
		for _, index := range indexes {
			found = append(found, stored[index])
		}
		return
	})
	tiles, count := tlog.NewTiles(8, 0, size), int64(0)
	// Older versions also list every narrower width of a partial tile.
	current := tiles[:0]
	for _, tile := range tiles {
		if tile.W == 256 || int64(tile.W) == size>>(8*tile.L)%256 {
			current = append(current, tile)
		}
	}
	for _, tile := range current {
		if tile.L == 0 {
			tile.L = -1
			for rest := read(folder, tile); len(rest) > 0; count++ {
				end := 2 + int(binary.BigEndian.Uint16(rest))
				stored = append(stored, must(tlog.StoredHashes(count, rest[2:end], hashes))...)
				rest = rest[end:]
			}
		}
	}
	root := must(tlog.TreeHash(size, hashes))
	if count != size || lines[0] != verifier.Name() || lines[2] != base64.StdEncoding.EncodeToString(root[:]) {
		log.Fatal("the entries are not those of the checkpoint")
	}
	for _, tile := range current {
		if !bytes.Equal(read(folder, tile), must(tlog.ReadTileData(tile, hashes))) {
			log.Fatal("wrong tile: ", tile.Path())
		}
	}
	fmt.Println(size)
}
