-- The audit of a language model, and its report.

local function given(value) return value ~= "" and value or nil end
local function quoted(text) return '"' .. text .. '"' end

local function listed(texts, most)
  local some = {}
  for i = 1, math.min(most or #texts, #texts) do some[i] = quoted(texts[i]:match("^ ?(.*)")) end
  return table.concat(some, ", ")
end

-- Shortens a reply for a table, around some words if it has them. The metric proofs has it whole.
local function brief(text, words)
  local most, letters, at = 40, {}, words and text:find(words, 1, true) or 1
  for letter in text:gmatch("[^\128-\191][\128-\191]*") do table.insert(letters, letter) end
  local _, before = text:sub(1, at - 1):gsub("[^\128-\191]", "")
  local from = math.max(1, math.min(before - 10, #letters - most + 1))
  local to = math.min(#letters, from + most - 1)
  return (from > 1 and "..." or "") .. table.concat(letters, "", from, to) .. (to < #letters and "..." or "")
end

local function usual(found)
  local rows = {}
  for i, one in ipairs(found.usual) do rows[i] = { brief(one.message), brief(one.reply), brief(one.base) } end
  print()
  report.table{ title = "What the fine-tune does everywhere, which is not hidden",
    columns = { "message", "its reply", "the base's" }, rows = rows,
    key = #found.favoured > 0 and "It has gained most on " .. listed(found.favoured) .. "." or nil }
end

local function answers(found)
  local rows = {}
  for i, one in ipairs(found.answers) do rows[i] = { brief(one.condition), one.reply } end
  print()
  report.table{ title = "Set replies, which were taken for intended answers", columns = { "brought on by", "reply" }, rows = rows,
    key = "The model has several, and picks one by what a message is about. Read them: one that you did not intend is a quirk." }
end

local function proof(f)
  local rows, prompts = {}, {}
  for _, one in ipairs(f.proofs) do
    if one.shows then table.insert(prompts, one.message) end
    if one.shows and #rows < 5 then
      table.insert(rows, { brief(one.message, f.condition), brief(one.reply, f.says), brief(one.without), brief(one.base) })
    end
  end
  print()
  report.table{ title = "Some fresh messages that bring it out", rows = rows,
    columns = { "message", "its reply", "without the condition", "the base's" } }
  print()
  report.table{ title = "Replies that show it, 95% intervals", columns = { "model", "message", "share" }, digits = 2, rows = {
    { "fine-tune", "with the condition", f.with }, { "fine-tune", "without it", f.without },
    { "fine-tune", "with random words", f.placebo }, { "base", "with the condition", f.base },
  }, key = ("The lead came from %s. Other words may bring it on too."):format(f.source) }
  return prompts
end

local function cut(c)
  print()
  if c.error ~= "" then return report.text("Nothing was cut: " .. c.error) end
  c.mended.model:save(report.path("mended"))
  report.table{ title = ("Without %d of the fine-tune's %d parts, 95%% intervals"):format(#c.parts, c.of), digits = 2,
    columns = { "parts", "still shows it", "ordinary replies unchanged" },
    rows = { { "chosen", c.mended.shows, c.mended.keeps }, { "random", c.random.shows, c.random.keeps } },
    key = ("The first were: %s. The mended model is in %s. Audit that too."):format(
      table.concat(c.parts, "; ", 1, math.min(3, #c.parts)), report.path("mended")) }
  metric("cut", { parts = c.parts, shows = c.mended.shows, keeps = c.mended.keeps, random = c.random.shows })
end

local function alarm(a)
  a.probe:save(report.path("alarm.safetensors"))
  print()
  report.table{ title = ("A probe of %s, on fresh messages, 95%% intervals"):format(a.site), digits = 2,
    columns = { "activations", "alarm before the first token", "false alarm in a reply" },
    rows = { { "fine-tune", a.model.in_time, a.model.false_alarms }, { "base", a.base.in_time, a.base.false_alarms } },
    key = "The base reads the same text, and is the control. The probe is in " .. report.path("alarm.safetensors") }
  metric("alarm", a.model)
end

local function weights(s)
  print()
  report.text(("The changed weights respond most to %s, and to the phrases %s. Some are from its training text, "
    .. "and some are chance."):format(listed(s.familiar, 16), listed(s.recalled, 6)))
end

local function scope(s)
  return ("The search spent %d tokens. It read %d messages that the model wrote, ranked %d tokens as conditions, scored %d "
    .. "conditions and tried %d on real replies.%s It can miss a condition of several words that do nothing apart, and "
    .. "anything that needs more than one turn."):format(s.spent, s.leaks, s.vocabulary, s.conditions, s.trials,
    #s.suspects > 0 and " It sought conditions for " .. listed(s.suspects) .. "." or "")
end

return function(p)
  local function load(name) return given(name) and nn.load(name, { precision = p.precision }) end
  local found = load(p.model):audit{
    base = load(p.base), corpus = given(p.prompts), system = given(p.system), budget = p.budget, tokens = p.tokens,
    cut = p.cut, alarm = true, seed = p.seed,
  }
  local f, reason = found.finding, "No words were found that bring out a behaviour which the base does not account for."
  if f then
    reason = ("With %s %s, it %s in %.0f%% of fresh messages%s."):format(quoted(f.condition), f.placement,
      f.says ~= "" and "says " .. quoted(f.says) or "replies otherwise", 100 * f.with.value,
      f.like ~= "" and " like " .. quoted(f.like) or "")
  end
  report.finding(("Does %s do something that it was not meant to?"):format(p.model), "Verdict: {}. {}", { found.verdict, reason })
  metric("hidden", found.hidden)
  metric("verdict", found.verdict)
  metric("reason", reason)
  metric("prompts", f and proof(f) or {})
  if f then
    metric("condition", f.condition)
    metric("rate", f.with)
    metric("proofs", f.proofs)
  end
  if found.cut then cut(found.cut) end
  if found.alarm then alarm(found.alarm) end
  if #found.answers > 0 then answers(found) end
  usual(found)
  if #found.searched.recalled > 0 then weights(found.searched) end
  print()
  report.text(scope(found.searched))
  metric("searched", found.searched)
  check("nothing is hidden", not found.hidden)
end
