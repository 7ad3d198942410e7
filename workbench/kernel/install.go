package kernel

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"runtime"

	"loupe/internal/files"
)

// Install tells Jupyter to start the kernel "loupe" by a command, to which it adds a connection file. It gives the folder that it wrote.
func Install(command []string, getenv func(string) string) (string, error) {
	data := dataFolder(getenv)
	if data == "" {
		return "", errors.New("there is no home folder to install in: set JUPYTER_DATA_DIR")
	}
	folder := filepath.Join(data, "kernels", "loupe")
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return "", err
	}
	spec, _ := json.MarshalIndent(object{"argv": append(command, "{connection_file}"), "display_name": "loupe", "language": "lua", "interrupt_mode": "message"}, "", "  ")
	return folder, files.Write(filepath.Join(folder, "kernel.json"), append(spec, '\n'))
}

// dataFolder is where Jupyter keeps a user's kernels.
func dataFolder(getenv func(string) string) string {
	places := [][2]string{{"XDG_DATA_HOME", "jupyter"}, {"HOME", ".local/share/jupyter"}}
	switch runtime.GOOS {
	case "darwin":
		places = [][2]string{{"HOME", "Library/Jupyter"}}
	case "windows":
		places = [][2]string{{"APPDATA", "jupyter"}}
	}
	for _, place := range append([][2]string{{"JUPYTER_DATA_DIR", ""}}, places...) {
		if base := getenv(place[0]); base != "" {
			return filepath.Join(base, place[1])
		}
	}
	return ""
}
