package secret

import (
	"bytes"
	"io"
)

// pieceSize is how much of a stream is searched at a time. It is also the most that can clear a name.
const pieceSize = maxCleared

// overlap is what one piece shares with the next, on either side of their border.
const overlap = 4 * lookAhead

// ExamineStream decides a file of any size in bounded memory. Any find withholds it whole.
// It may leave content partly read. An error is content's, and the file is then not cleared.
func (r *Rules) ExamineStream(path string, standing Standing, content io.Reader) (Verdict, error) {
	if r.Allowed(path) {
		return Verdict{}, nil
	}
	head, err := io.ReadAll(io.LimitReader(content, pieceSize))
	if err != nil {
		return Verdict{}, err
	}
	if len(head) < pieceSize {
		ruling := r.Examine(path, standing, head)
		if len(ruling.Finds) > 0 {
			return Verdict{Rule: ruling.Finds[0].Rule, Line: ruling.Finds[0].Line}, nil
		}
		return ruling.Verdict, nil
	}
	fc := contextOf(path, standing)
	if verdict := r.judgeName(path, fc, head); verdict.Rule != "" {
		return verdict, nil
	}
	return fc.findFirst(head, content)
}

// findFirst searches a stream whose first piece has been read.
func (fc fileContext) findFirst(head []byte, rest io.Reader) (Verdict, error) {
	low, isUTF16 := lowByteOfUTF16(head)
	piece := bytes.NewBuffer(head)
	window := make([]byte, 0, pieceSize+2*overlap)
	for from, line := 0, 1; ; from = overlap {
		if isUTF16 {
			window = appendNarrowed(window, piece.Bytes(), low)
		} else {
			window = append(window, piece.Bytes()...)
		}
		if from == 0 {
			fc.binary = isBinary(window)
		}
		to := len(window)
		isLast := piece.Len() < pieceSize
		if !isLast {
			to -= overlap
		}
		if finds := builtInSieve().find(fc, window, from, to); len(finds) > 0 {
			first := disjoint(finds)[0]
			return Verdict{Rule: first.Rule, Line: line + bytes.Count(window[:first.Start], []byte{'\n'})}, nil
		}
		if isLast {
			return Verdict{}, nil
		}
		line += bytes.Count(window[:to-overlap], []byte{'\n'})
		window = append(window[:0], window[to-overlap:]...)
		piece.Reset()
		if _, err := piece.ReadFrom(io.LimitReader(rest, pieceSize)); err != nil {
			return Verdict{}, err
		}
	}
}
