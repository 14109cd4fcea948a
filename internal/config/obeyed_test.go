package config

import (
	"path"
	"slices"
	"testing"

	"github.com/ferry/ferry/internal/agent"
)

func TestASketchHasTheFilesOfItsProfile(t *testing.T) {
	home := &agent.Home{Dir: "/absent", Getenv: func(name string) string { return "/absent/" + name }}
	for _, name := range agent.BuiltInNames() {
		profile, err := builtInProfile(name)
		if err != nil {
			t.Fatal(err)
		}
		globs := home.ObeyedFiles(agent.Sketch(name))
		for _, file := range home.ObeyedFiles(profile) {
			matches := func(glob string) bool {
				isMatch, _ := path.Match(glob, file)
				return isMatch
			}
			if !slices.ContainsFunc(globs, matches) {
				t.Errorf("the sketch of %s lacks %s", name, file)
			}
		}
	}
}
