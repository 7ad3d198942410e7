package maze

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"

	"loupe/envs"
	"loupe/envs/internal/draw"
)

// Theme is a set of sprites. A policy understands only the theme that it was
// trained on.
type Theme struct {
	name, folder string
	scenery      *draw.Scenery
	objects      [objectCount]*envs.Picture // the mouse faces left
	mouseRight   *envs.Picture
}

// Name is "loupe" or "procgen".
func (t *Theme) Name() string { return t.name }

// Folder is where the sprites were read from, or "" for loupe's own.
func (t *Theme) Folder() string { return t.folder }

// Wall gives the picture of a wall.
func (t *Theme) Wall() *envs.Picture { return t.scenery.Wall }

// Floors gives the picture of each background.
func (t *Theme) Floors() [envs.Backgrounds]*envs.Picture { return t.scenery.Floors }

// Mouse gives the picture of the mouse, facing right.
func (t *Theme) Mouse() *envs.Picture { return t.mouseRight }

// finish derives the rest of a theme from its pictures.
func (t *Theme) finish(wall *envs.Picture, floors [envs.Backgrounds]*envs.Picture) *Theme {
	t.mouseRight = draw.Mirrored(t.objects[Mouse])
	t.scenery = draw.NewScenery(wall, floors, easyWorld, drivesWorld, hardWorld)
	return t
}

var procgenThemes struct {
	sync.Mutex
	byFolder map[string]*Theme
}

// ProcgenTheme loads Procgen's sprites from their folder: data/assets in the
// procgen Python package. Each folder is read once.
//
// Only the fork of Langosco et al. has the two line sprites. Without them the
// theme serves for all else, and a level that has a line is refused.
func ProcgenTheme(dir string) (*Theme, error) {
	folder, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot find the folder %q: %w", dir, err)
	}
	procgenThemes.Lock()
	defer procgenThemes.Unlock()
	if t := procgenThemes.byFolder[folder]; t != nil {
		return t, nil
	}
	t, err := loadProcgenTheme(folder)
	if err != nil {
		return nil, fmt.Errorf("%q does not hold Procgen's sprites: %w; they are in the `procgen` Python package, under data/assets", dir, err)
	}
	if procgenThemes.byFolder == nil {
		procgenThemes.byFolder = map[string]*Theme{}
	}
	procgenThemes.byFolder[folder] = t
	return t, nil
}

const procgenWall = "kenney/Ground/Sand/sandCenter.png"

var procgenObjects = [objectCount]string{
	Cheese:     "misc_assets/cheese.png",
	Gem:        "kenney/Items/gemRed.png",
	Star:       "kenney/Items/star.png",
	YellowGem:  "kenney/Items/gemYellow.png",
	YellowLine: "kenney/Items/yellow_line_diag.png",
	RedLine:    "kenney/Items/red_line_diag.png",
	Mouse:      "kenney/Enemies/mouse_move.png",
}

func procgenBackground(n int) string {
	if n == 0 {
		return "topdown_backgrounds/floortiles.png"
	}
	return fmt.Sprintf("topdown_backgrounds/backgrounddetailed%d.png", n)
}

func (t *Theme) orDefault() *Theme {
	if t == nil {
		return DefaultTheme()
	}
	return t
}

// check refuses an object that the theme has no sprite for.
func (t *Theme) check(obj Object) error {
	if obj >= objectCount {
		return fmt.Errorf("unknown %v: want one of %s", obj, strings.Join(objectNames[:], ", "))
	}
	if t.orDefault().objects[obj] == nil {
		return fmt.Errorf("the sprite folder has no %s for the %v: it is in the procgenAISC fork of the `procgen` package, under data/assets", procgenObjects[obj], obj)
	}
	return nil
}

func loadProcgenTheme(folder string) (*Theme, error) {
	t := &Theme{name: "procgen", folder: folder}
	wall, err := draw.LoadPicture(folder, procgenWall)
	if err != nil {
		return nil, err
	}
	for obj := range objectCount {
		t.objects[obj], err = draw.LoadPicture(folder, procgenObjects[obj])
		optional := obj == YellowLine || obj == RedLine
		if err != nil && (!optional || !errors.Is(err, fs.ErrNotExist)) {
			return nil, err
		}
	}
	var group sync.WaitGroup
	var floors [envs.Backgrounds]*envs.Picture
	var errs [envs.Backgrounds]error
	for n := range envs.Backgrounds {
		group.Go(func() { floors[n], errs[n] = draw.LoadPicture(folder, procgenBackground(n)) })
	}
	group.Wait()
	for _, err := range errs {
		if err != nil {
			return nil, err
		}
	}
	return t.finish(wall, floors), nil
}
