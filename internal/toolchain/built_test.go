package toolchain

import "testing"

func TestWhichCommandsMayRemoveAFolder(t *testing.T) {
	for command, want := range map[string]bool{
		"cargo clean": true, "cd web&&/bin/rm -rf node_modules": true, "npm run build:clean": true, "python3 -m venv --clear .venv": true,
		"cargo build": false, "make format": false, "docker run --rm image": false, "": false,
	} {
		if got := MayRemoveFolders([]string{command}); got != want {
			t.Errorf("%q: got %v", command, got)
		}
	}
}
