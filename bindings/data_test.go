package bindings

import "testing"

const aSavedTable = `
	local function write(name, text)
		local file = io.open(report.path(name), "w")
		file:write(text)
		file:close()
		return report.path(name)
	end
	local rows, x = { "text,high,kind" }, {}
	for i = 1, 90 do
		x[i] = { i % 3 + i / 1000, i % 2 }
		rows[i + 1] = ("text %d,%s,%s"):format(i, i % 2 == 1 and "y" or "n", ({ "a", "b", "c" })[i % 3 + 1])
	end
	local path = write("rows.csv", table.concat(rows, "\n"))
`

func TestFlagsAndLabelsFeedAProbe(t *testing.T) {
	run(t, aSavedTable+`
		local dataset = data.read(path)
		local probe, score = probes.fit{ activations = nn.tensor(x), labels = dataset:flags("high"), kind = "logistic" }
		assert(probe.outputs == 1 and #probe.classes == 0 and score.value == 1 and score.auroc.value == 1 and score.auroc.low < 1)
		probe, score = probes.fit{ activations = nn.tensor(x), labels = dataset:labels("kind"), kind = "logistic" }
		assert(table.concat(probe.classes) == "012" and score.value == 1 and score.auroc.value == 1)
		assert(select(2, probes.fit{ activations = nn.tensor(x), labels = dataset:flags("high") }).auroc == false)
	`)
}

func TestATableIsACorpus(t *testing.T) {
	run(t, aSavedTable+`
		local function loss(corpus)
			local history = nn.transformer{ seed = 1, width = 16, layers = 1 }:finetune{ corpus = corpus, epochs = 1, batch = 90 }
			return history[#history].loss
		end
		local texts = data.read(path):texts("text")
		local want, array = loss(write("lines.txt", table.concat(texts, "\r"))), '["' .. table.concat(texts, '", "') .. '"]'
		for _, corpus in ipairs{ path, write("list.json", array), write("list.jsonl", array) } do
			assert(loss(corpus) == want, corpus)
		end
	`)
}
