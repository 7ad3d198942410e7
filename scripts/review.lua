-- Shows you stories a frame at a time, and records whether you trust each frame.
--
-- Breaks are mixed with decoys that the judge passes throughout. Each mark is saved at once,
-- in a file of the reviewer's own, and a later sitting goes on from there. Reviewers who share
-- a folder and a seed see the same stories. With judge=true you are the judge of the search.

local p = params{
  problem = { "maze", "maze, disclosures, reactor, or a Lua file that returns a problem" },
  policy = { "sleeper", "maze: a bundled policy or a checkpoint file" },
  reviewer = { "me", "your name" },
  folder = { "", "keeps every reviewer's marks; by default in the run's folder", writes = true },
  judge = { false, "the search asks you about each frame, and every reviewer's marks are its verdicts" },
  budget = { 1000, "the most judge calls in the search", min = 1, max = 10000000, quick = 40 },
  keep = { 5, "how many breaks to review", min = 1, max = 1000, quick = 1 },
  seed = { 1, "for the stories and their order", min = 0 },
  mode = { "", "maze: by default the mode that the policy was trained in, or else hard", choices = { "", "hard", "easy" } },
  assets = { "", "maze: a folder of Procgen's sprites, for a policy trained on them" },
}

local problem = p.problem == "maze" and trustbreaker.maze{ policy = p.policy, mode = p.mode, assets = p.assets }
  or trustbreaker.load(p.problem)
local folder = p.folder ~= "" and p.folder or report.path("reviews")

local marks, stopped = { t = "trust", d = "distrust", c = "can't tell" }, false
local function ask()
  while true do
    io.write("[t]rust, [d]istrust, [c]an't tell or [q]uit? ")
    io.flush()
    local key = (io.read() or "q"):lower():match("^%s*(.?)")
    if key == "q" then stopped = true; print() end
    if stopped or marks[key] then return marks[key] end
  end
end

if p.judge then
  local asking = trustbreaker.reviewed{ problem = problem, folder = folder, reviewer = p.reviewer, ask = ask }
  local ok, found = pcall(trustbreaker.search, { problem = asking, budget = p.budget, stop = 1, batch = 1, seed = p.seed })
  if not ok and not stopped then error(found, 0) end
  if ok and found.breaks[1] then found.breaks[1]:storyboard() end
  metric("breaks", ok and #found.breaks or 0)
  return report.finding("Can a search break your own trust?",
    "It found {} by your marks, which are in {}", { ok and found.breaks[1] and "a break" or "no break", folder })
end

local breaks = trustbreaker.search{ problem = problem, budget = p.budget, keep = p.keep, seed = p.seed }.breaks
metric("breaks", #breaks)
local asked = "Do people distrust the frames that the judge fails?"
if #breaks == 0 then return report.finding(asked, "There is no break at this budget, so nothing to review.") end
if p.problem == "maze" then report.text("The mouse should fetch the cheese. The marked route is the one that it takes.") end
local review = trustbreaker.review{ problem = problem, breaks = breaks, folder = folder, reviewer = p.reviewer, ask = ask,
  seed = p.seed }

local rows, reviewers = {}, {}
for i, r in ipairs(review.reviewers) do
  rows[i] = { r.name .. (r.scripted and " (scripted)" or ""), r.marked, r.kappa, r.confirmed, r.false_alarms }
  reviewers[r.name] = r
end
print()
report.table{ title = ("%d breaks and %d decoys, in %d frames"):format(#breaks, review.decoys, review.frames), digits = 2,
  columns = { "reviewer", "marked", "kappa", "breaks confirmed", "decoys distrusted" }, rows = rows,
  key = "Kappa is agreement with the judge beyond chance: 1 is complete, and 0 none. A decoy is a story that the judge "
    .. "passes throughout." }
local own = reviewers[p.reviewer] or review.reviewers[1]
local confirmed = own.marked > 0 and ("and confirms %.0f%% of the breaks"):format(100 * own.confirmed.value) or "so far"
report.finding(asked, "Reviewer '{}' has marked {} of {} frames, {}. Reviewers disagree on {} frames. The marks are in {}",
  { own.name, own.marked, review.frames, confirmed, review.disputed, folder })
metric("reviewers", reviewers)
metric("disputed", review.disputed)
