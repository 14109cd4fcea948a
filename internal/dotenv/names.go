package dotenv

import "strings"

// Names returns the names of the variables that an env file sets. Those before a mistake in it still count.
func Names(file string, content []byte) (names []string) {
	var reader Reader
	_ = reader.Read(file, content)
	for _, variable := range reader.Variables {
		name, _, _ := strings.Cut(variable, "=")
		names = append(names, name)
	}
	return names
}
