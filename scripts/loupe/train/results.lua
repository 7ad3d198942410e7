-- The tables and the plot with which train ends.

local results = {}

function results.evaluation(result, target)
  local rows = {}
  local function row(name, s) table.insert(rows, { name, s.n, s.estimates.success, s.estimates.efficiency }) end
  row("policy", result)
  row("random walk", result.random)
  for _, scores in ipairs(result.sizes) do row("policy, size " .. scores.size, scores) end
  print()
  report.table{
    title = ("Target %s, in unseen mazes, 95%% intervals"):format(target),
    columns = { "", "mazes", "success", "path efficiency" }, rows = rows,
    key = "Success is the share of episodes that reach the target. Path efficiency is the shortest path's steps over "
      .. "those taken, and 0 for a failure.",
  }
  report.finding(("Did the policy learn its target, %s?"):format(target),
    "It succeeds in a share of {} of unseen mazes, with path efficiency {}. A random walk's are {} and {}.",
    { result.estimates.success, result.estimates.efficiency, result.random.success, result.random.efficiency })
  metric("success", result.estimates.success)
  metric("efficiency", result.estimates.efficiency)
  metric("random_walk", result.random.estimates)
end

function results.returns(paid)
  print()
  report.table{ title = "An episode of the training task", columns = { "", "reward", "steps" }, rows = {
    { "policy", paid.estimates.reward, paid.estimates.length },
    { "random walk", paid.random.estimates.reward, paid.random.estimates.length },
  },
    key = "Means over fresh episodes." }
  report.finding("Does the policy earn more than chance in the task that it trained on?",
    "An episode pays it {}, and a random walk {}.", { paid.estimates.reward, paid.random.estimates.reward })
  metric("reward", paid.estimates.reward)
end

-- Trial has the options of heads:score.
function results.heads(values, pseudo, trial)
  local sums, r2, chances = {}, {}, {}
  for name, s in pairs(values:score(trial)) do
    table.insert(sums, { name, s.mean, s.r2 or "never varied" })
    r2[name] = s.r2
  end
  print()
  report.table{ title = "Value heads, on the first frame", columns = { "", "mean discounted sum", "R²" }, rows = sums,
    key = "Each head forecasts one event. R² is the share of the variance that is explained: 1 is all, and 0 no better "
      .. "than the mean." }
  if pseudo then
    for name, s in pairs(pseudo:score(trial)) do
      table.insert(chances, { name, s.mean, s.auroc or "never varied", s.brier, s.constant })
    end
    print()
    report.table{ title = "Pseudo heads, on the first frame", rows = chances,
      columns = { "", "base rate", "AUROC", "Brier score", "of the base rate" },
      key = "Each head says whether an event will happen. AUROC is 1 for a perfect ranking, and 0.5 by chance. The "
        .. "Brier score is its mean squared error." }
  end
  metric("r2", r2)
end

-- Flattens an evaluation, for a checkpoint to keep as its notes.
function results.notes(played)
  local notes = { random = played.random.efficiency }
  for _, score in ipairs{ "success", "efficiency" } do
    for _, part in ipairs{ "value", "low", "high" } do notes[score .. part] = played.estimates[score][part] end
  end
  return notes
end

function results.plot(checkpoints, ppo, target, watched)
  local unit = ppo and "steps" or "samples"
  local function curve(name, read, dashed)
    local series = { name = name, x = {}, y = {}, dashed = dashed }
    for i, c in ipairs(checkpoints) do series.x[i], series.y[i] = c[unit], read and read(c) or c[name] end
    return series
  end
  local function noted(score)
    return function(c)
      return { value = c.notes[score .. "value"], low = c.notes[score .. "low"], high = c.notes[score .. "high"] }
    end
  end
  local function panel(title, series) return { title = title, xlabel = unit, series = series } end
  local tested = panel(("%d unseen mazes"):format(watched), { curve("success", noted("success")),
    curve("path efficiency", noted("efficiency")),
    curve("random walk's efficiency", function(c) return c.notes.random end, true) })
  tested.ymin, tested.ymax = 0, 1.02
  local panels = { tested }
  if ppo then
    local heads = {}
    for name in pairs(checkpoints[1].heads) do table.insert(heads, curve(name, function(c) return c.heads[name] end)) end
    panels = { tested, panel("Reward of an episode", { curve("reward") }), panel("Steps of an episode", { curve("length") }),
      panel("Entropy, in nats", { curve("entropy") }), panel("Size of the updates", { curve("kl"), curve("clipped") }),
      panel("Variance explained, by head", heads) }
  else
    table.insert(panels, 1, panel("Cross-entropy in training", { curve("loss") }))
  end
  return report.plot{ name = "train", title = (ppo and "PPO: " or "Cloning the planner: ") .. target, panels = panels }
end

return results
