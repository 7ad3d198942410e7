-- Ranks a language model's heads.

-- Takes scores of layer and head, and perhaps batch. Lists { name, score } from the greatest, with an interval over any batch.
return function(scores, seed)
  local heads = {}
  for layer = 0, scores:size("layer") - 1 do
    for head = 0, scores:size("head") - 1 do
      local score = scores:at{ layer = layer, head = head }
      if type(score) ~= "number" then score = report.estimate(score, { seed = seed }) end
      table.insert(heads, { layer .. "." .. head, score })
    end
  end
  local function value(head) return type(head[2]) == "number" and head[2] or head[2].value end
  table.sort(heads, function(a, b) return value(a) > value(b) end)
  return heads
end
