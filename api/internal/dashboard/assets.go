package dashboard

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"sync"
)

// assetLinks has each asset's URL, which changes with its content, by the name of its file.
var assetLinks = sync.OnceValue(func() map[string]string {
	links := map[string]string{}
	names, _ := fs.Glob(files, "assets/*") // the pattern is sound
	for _, name := range names {
		content, _ := files.ReadFile(name) // it was just listed
		links[path.Base(name)] = fmt.Sprintf("%s/%s?v=%.4x", Path, name, sha256.Sum256(content))
	}
	return links
})

func assetLink(name string) string { return assetLinks()[name] }

func serveAsset(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	// During an upgrade, a node may be asked for another version than its own.
	if r.URL.RequestURI() == assetLink(name) {
		w.Header().Set("Cache-Control", "max-age=86400")
	}
	http.ServeFileFS(w, r, files, "assets/"+name)
}
