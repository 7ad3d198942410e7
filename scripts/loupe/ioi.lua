-- Prompts for indirect object identification, such as "When Mary and John went to the store, John gave a drink to".

local templates = {
  "When %s and %s went to the store, %s gave a drink to",
  "After %s and %s went to the park, %s gave the ball to",
  "Then, %s and %s had a long day at the office. %s handed the keys to",
  "While %s and %s were working at the school, %s passed a book to",
}

local ioi = {}

-- Draws k different items.
function ioi.sample(list, k)
  local rest, chosen = { unpack(list) }, {}
  for i = 1, k do chosen[i] = table.remove(rest, math.random(#rest)) end
  return chosen
end

-- Draws n prompts: their texts, a baseline with three other names, the ids of each one's object
-- and subject, and a metric, which is the object's logit less the subject's at the last token.
function ioi.prompts(lm, n)
  local names = {}
  for name in ([[Mary John Tom James Dan Sid Martin Amy Paul Anna Mark Lisa David Sarah Peter Laura
    Michael Alice Robert Emily George Kate Henry Susan]]):gmatch("%a+") do
    if pcall(lm.token, lm, " " .. name) then table.insert(names, name) end
  end
  assert(#names >= 5, "the task needs five names that are one token each, and this model has " .. #names)
  local task = { texts = {}, baseline = {}, objects = {}, subjects = {} }
  for i = 1, n do
    local object, subject, a, b, c = unpack(ioi.sample(names, 5))
    local template, first, second = templates[math.random(#templates)], object, subject
    if i % 2 == 0 then first, second = subject, object end
    task.texts[i], task.baseline[i] = template:format(first, second, subject), template:format(a, b, c)
    task.objects[i], task.subjects[i] = lm:token(" " .. object), lm:token(" " .. subject)
  end
  function task.metric(out) return out.logits:pick("token", task.objects) - out.logits:pick("token", task.subjects) end
  return task
end

return ioi
