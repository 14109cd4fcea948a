package state

import (
	"bytes"
	"encoding/gob"
	"strings"

	"github.com/ferry/ferry/internal/wire"
)

// Encode returns the data that Save writes for a value.
func Encode[T any](value *T) ([]byte, error) {
	var data bytes.Buffer
	err := gob.NewEncoder(&data).Encode(value)
	return data.Bytes(), err
}

func decode[T any](data string) (value T, err error) {
	if len(data) <= wire.MaxSmallGob {
		err = wire.Decode([]byte(data), &value)
		return value, err
	}
	// A large one is not copied.
	err = gob.NewDecoder(strings.NewReader(data)).Decode(&value)
	return value, err
}
