package main

import (
	"bufio"
	"cmp"
	"encoding/json"

	"github.com/spf13/cobra"
)

// A stream prints results as they come: as text, or as one JSON array.
type stream[T any] struct {
	out    *bufio.Writer
	asText func(*bufio.Writer, T) // nil for JSON
	begun  bool
}

func newStream[T any](cmd *cobra.Command, asText func(*bufio.Writer, T)) *stream[T] {
	if wantsJSON(cmd) {
		asText = nil
	}
	return &stream[T]{out: bufio.NewWriter(cmd.OutOrStdout()), asText: asText}
}

func (s *stream[T]) add(result T) error {
	var text []byte
	if s.asText != nil {
		s.asText(s.out, result)
	} else {
		encoded, err := json.Marshal(result)
		if err != nil {
			return err
		}
		before := "[\n"
		if s.begun {
			before = ",\n"
		}
		text = append([]byte(before), encoded...)
	}
	s.begun = true
	_, err := s.out.Write(text) // the writer keeps an earlier error too
	return err
}

func (s *stream[T]) flush() { _ = s.out.Flush() } // the writer keeps its error

// end leaves the array open after an error, so that a part cannot pass for the whole.
func (s *stream[T]) end(err error) error {
	if s.asText == nil && s.begun && err == nil {
		_, err = s.out.WriteString("\n]\n")
	}
	return cmp.Or(err, s.out.Flush())
}
