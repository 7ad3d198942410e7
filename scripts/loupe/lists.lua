-- Small helpers for lists, which the bundled scripts share.

local lists = {}

-- Gives f(item) for each item, or its field if f is a key.
function lists.map(list, f)
  local mapped = {}
  for i, item in ipairs(list) do
    if type(f) == "function" then mapped[i] = f(item) else mapped[i] = item[f] end
  end
  return mapped
end

-- Gives make(1), make(2), ... make(n).
function lists.times(n, make)
  local list = {}
  for i = 1, n do list[i] = make(i) end
  return list
end

-- Gives the estimate with the greatest value.
function lists.best(estimates)
  local best = estimates[1]
  for _, e in ipairs(estimates) do
    if e.value > best.value then best = e end
  end
  return best
end

function lists.any(list) return list[math.random(#list)] end

-- Gives a function that estimates the mean of lists.map(list, f), or with of = "share" a share.
function lists.estimator(seed)
  return function(list, f, of) return report.estimate(lists.map(list, f), { of = of, seed = seed }) end
end

return lists
