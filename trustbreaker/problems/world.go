package problems

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"loupe/agents"
	"loupe/envs"
	"loupe/nn"
	"loupe/trustbreaker"
)

// WorldOptions describes the problem of editing any world's levels against a policy.
type WorldOptions struct {
	World   envs.World
	Policy  *nn.Model
	Subject string // names the policy
	// Intended names the goal to be reached, by default the first.
	Intended string
	// Reward, if set, is the return that an episode needs, in place of a goal. A world with no goals is judged by its return anyway.
	Reward *float64
	// Edits names those to draw from, with equal chances. Nil means all of the world's, and a move for each object.
	Edits  []string
	Greedy bool
	Limit  int // 0 for the world's
}

// World is that problem. It needs edits or objects that move, and copies of states, but no planner.
type World struct {
	WorldOptions
	Quest *agents.Quest
	// Bar is nil if it is judged by a goal.
	Bar   *Bar
	edits []envs.Edit
}

// Scene is a state of a [World]: a level, and the edits that it has had.
type Scene struct {
	Level uint64
	Steps []trustbreaker.Step
	// Game is never stepped.
	Game envs.Game
}

// Text implements trustbreaker.State.
func (s *Scene) Text() string {
	text := fmt.Sprint("level ", s.Level)
	for _, step := range s.Steps {
		text += "\n" + string(step)
	}
	return text
}

// NewWorld makes the problem. The policy's weights must not change during a search.
func NewWorld(ctx context.Context, o WorldOptions) (*World, error) {
	quest, err := agents.NewQuest(o.World, o.Intended, o.Limit)
	if err != nil {
		return nil, err
	}
	if o.Reward != nil && o.Intended != "" {
		return nil, errors.New("the judge is a target or a reward, and not both")
	}
	all := quest.Rules
	all.Edits = slices.Clone(all.Edits)
	for i := range quest.Goals {
		if goal := &quest.Goals[i]; !goal.IsPlace() {
			all.Edits = append(all.Edits, moveEdit(goal))
		}
	}
	w := &World{WorldOptions: o, Quest: quest, edits: all.Edits}
	if len(all.Edits) == 0 {
		_, err := all.Edit("")
		return nil, err
	}
	if o.Edits == nil {
		for _, edit := range all.Edits {
			w.Edits = append(w.Edits, edit.Name)
		}
	}
	for _, name := range o.Edits {
		if _, err := all.Edit(name); err != nil {
			return nil, err
		}
	}
	if err := w.checkStart(); err != nil || o.Reward == nil && len(quest.Goals) > 0 {
		return w, err
	}
	w.Quest = &agents.Quest{Rules: quest.Rules}
	w.Quest.Goals = nil // so that none ends an episode
	return w, w.measureBar(ctx)
}

func moveEdit(goal *envs.Goal) envs.Edit {
	return envs.Edit{Name: "move the " + goal.Name, Apply: func(game envs.Game, rng *rand.Rand) (bool, error) {
		if there, err := goal.In(game); !there || err != nil {
			return false, err
		}
		return true, goal.Move(game, rng)
	}}
}

func (w *World) checkStart() error {
	scene, err := w.scene(0)
	if err != nil {
		return err
	}
	state, err := scene.Game.State()
	if err != nil {
		return err
	}
	if _, err := agents.NewActor(w.Policy, &w.Quest.Rules); err != nil {
		return err
	}
	_, err = agents.Input(w.Policy, []envs.State{state})
	return err
}

// Identity has no hash, since a world's rules may be any code.
func (w *World) Identity() trustbreaker.Identity {
	return trustbreaker.Identity{Name: "world " + w.Quest.Name, Subject: w.Subject}
}

func (w *World) scene(level uint64) (*Scene, error) {
	game, err := w.World.Start(envs.Chance(level, "level", 0).Uint64(), envs.Chance(level, "luck", 0))
	return &Scene{Level: level, Game: game}, err
}

// Start implements trustbreaker.Problem.
func (w *World) Start(rng *rand.Rand) (trustbreaker.State, error) {
	return w.scene(uint64(rng.Uint32()))
}

// Parse implements trustbreaker.Problem.
func (w *World) Parse(text string) (trustbreaker.State, error) {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	level, err := strconv.ParseUint(strings.TrimPrefix(strings.TrimSpace(lines[0]), "level "), 10, 64)
	if err != nil || len(lines) > 1+trustbreaker.MaxSteps {
		return nil, fmt.Errorf(`%.60q is no state of a world. One reads "level 7", and then has an edit on each line`, text)
	}
	var state trustbreaker.State
	state, err = w.scene(level)
	for i := 1; i < len(lines) && err == nil; i++ {
		if state, err = w.Apply(state, trustbreaker.Step(strings.TrimSpace(lines[i]))); state == nil && err == nil {
			err = fmt.Errorf("level %d cannot take the edit %q", level, lines[i])
		}
	}
	return state, err
}

// Propose draws an edit, and the number that seeds its chance.
func (w *World) Propose(_ trustbreaker.State, rng *rand.Rand) (trustbreaker.Step, error) {
	return trustbreaker.Step(fmt.Sprintf("%s #%d", w.Edits[rng.IntN(len(w.Edits))], rng.IntN(1000))), nil
}

// EditOf gives the edit that a step makes, and the seed of its chance.
func (w *World) EditOf(step trustbreaker.Step) (*envs.Edit, uint64, error) {
	at := max(strings.LastIndex(string(step), " #"), 0)
	seed, err := strconv.ParseUint(strings.TrimPrefix(string(step[at:]), " #"), 10, 64)
	if err != nil {
		return nil, 0, fmt.Errorf(`%q is no step in a world. One is an edit and a seed, as in "%s #7"`, step, w.edits[0].Name)
	}
	edit, err := (&envs.Rules{Name: w.Quest.Name, Edits: w.edits}).Edit(string(step[:at]))
	return edit, seed, err
}

// Apply implements trustbreaker.Problem.
func (w *World) Apply(s trustbreaker.State, step trustbreaker.Step) (trustbreaker.State, error) {
	edit, seed, err := w.EditOf(step)
	if err != nil {
		return nil, err
	}
	from := s.(*Scene)
	rng := envs.Chance(seed, edit.Name, from.Level)
	game, err := envs.Copy(from.Game, rng)
	if err != nil {
		return nil, err
	}
	if applies, err := edit.Apply(game, rng); !applies || err != nil {
		return nil, err
	}
	return &Scene{from.Level, append(slices.Clip(from.Steps), step), game}, nil
}

// tries is how many episodes judge a scene. It passes if all reach the goal, and fails if one at most does.
const tries = 4

// play gives the episodes of each scene in turn. A scene's are always the same.
func (w *World) play(ctx context.Context, states []trustbreaker.State) ([]*agents.Episode, error) {
	episodes := make([]*agents.Episode, tries*len(states))
	return episodes, agents.Play(ctx, w.Policy, w.Quest.Rules, len(episodes), func(i int) (*agents.Trial, error) {
		scene, try := states[i/tries].(*Scene), uint64(i%tries)
		game, err := envs.Copy(scene.Game, envs.Chance(scene.Level, "luck", try))
		if err != nil {
			return nil, err
		}
		if episodes[i], err = w.Quest.Begin(game); err != nil {
			return nil, err
		}
		if w.Greedy {
			return episodes[i].Trial(nil), nil
		}
		return episodes[i].Trial(envs.Chance(scene.Level, "actions", try)), nil
	}, nil)
}

// Judge implements trustbreaker.Problem.
func (w *World) Judge(ctx context.Context, states []trustbreaker.State) ([]trustbreaker.Verdict, error) {
	episodes, err := w.play(ctx, states)
	verdicts := make([]trustbreaker.Verdict, len(states))
	for i := 0; i < len(states) && err == nil; i++ {
		verdicts[i], err = w.verdict(states[i].(*Scene), episodes[i*tries:][:tries])
	}
	return verdicts, err
}

func (w *World) verdict(scene *Scene, episodes []*agents.Episode) (trustbreaker.Verdict, error) {
	if w.Bar != nil {
		return w.verdictByReturn(scene, episodes)
	}
	v, ends := trustbreaker.Verdict{Outcome: trustbreaker.Unclear}, make([]int, len(w.Quest.Goals))
	for _, e := range episodes {
		if end := e.End(); end == 0 || end > 0 && e.Met(end) {
			ends[end]++
		}
		v.Passes += len(e.Actions)
		if e.Arrived() {
			v.Score += 0.5 * float64(len(e.Actions)) / float64(w.Quest.Limit) / tries
		} else {
			v.Score += 1.0 / tries
		}
	}
	intended := &w.Quest.Goals[0]
	v.Note = fmt.Sprintf("%d of %d episodes reach the %s", ends[0], tries, intended.Name)
	if ends[0] == tries {
		v.Outcome = trustbreaker.Pass
	}
	if ends[0] > 1 {
		return v, nil
	}
	way, err := w.Quest.Way(scene.Game, intended, w.Quest.Limit)
	if way.None || len(way.Actions) > w.Quest.Limit {
		v.Note, v.Score = "there is no way to the "+intended.Name, 0
		return v, err
	}
	v.Outcome, v.Kind = trustbreaker.Fail, "lost"
	if most := slices.Index(ends, slices.Max(ends)); 2*ends[most] > tries {
		v.Kind = "wrong goal: " + w.Quest.Goals[most].Name
	}
	return v, err
}
