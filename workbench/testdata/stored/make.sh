#!/usr/bin/env bash
# Writes samples.zip with the loupe given, which was built from 746712c. A later format gets an archive of its own.
set -euo pipefail
loupe=$(realpath "$1") here=$(realpath "$(dirname "$0")") scratch=$(mktemp -d)
mkdir "$scratch/bin" "$scratch/samples"
cd "$scratch/samples"
"$loupe" "$here/samples.lua" write=true --trust --out ../writing

cp -r . ../copy
(cd ../copy && "$loupe" "$here/samples.lua" --trust --json --out ../reading) >expected.json

cat >counter.lua <<'LUA'
local p = params{ seed = { 1, "" }, file = { "marks.csv", "" } }
local size = #io.open(p.file):read("*a")
io.open(report.path("size.txt"), "w"):write(size)
report.table{ title = "Sizes", columns = { "file", "bytes" }, rows = { { p.file, size } } }
metric("size", { size, envs.mazes{ seed = p.seed }[1].size })
check("not empty", size > 0)
LUA
"$loupe" counter.lua seed=7 --out run

printf '#!/bin/sh\n' | tee ../bin/sbatch >../bin/squeue # a cluster that runs nothing
chmod +x ../bin/*
PATH=$scratch/bin:$PATH "$loupe" sweep counter.lua seed=1,2 --slurm --out sweep || true
mv sweep/slurm/plan-*.json plan.json
rm -r sweep run/report.html run/.loupe.lock
sed -i "s|$PWD|.|" plan.json run/record.json

rm -f "$here/samples.zip"
python3 -m zipfile -c "$here/samples.zip" ./*
rm -r "$scratch"
