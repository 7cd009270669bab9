"""How does a magnet lose its magnetisation as it gets warmer? This is the study of study.toml, from Python."""

import muster

project = muster.connect()

# One task for each temperature lets a lattice settle.
prepare = project.submit(
    "ising",
    params={"temperature": [1.8, 2.0, 2.3, 2.8]},
    args="prepare --temperature {temperature}",
    outputs=["lattice.txt"],
)
# Three tasks measure each lattice, as soon as it is ready.
compute = project.submit(
    "ising",
    each={"lattice.txt": prepare.output("lattice.txt")},
    params={"seed": range(1, 4)},
    args="compute --lattice lattice.txt --temperature {temperature} --seed {seed}",
    stdout="magnetisation.txt",
)
# One task gets all the measurements, in the folder `runs`.
summarise = project.submit(
    "ising",
    inputs={"runs": compute.output("magnetisation.txt")},
    args="summarise --runs runs",
    outputs=["summary.csv"],
)

for task in compute.as_completed():
    print(task.params, task.outputs["magnetisation.txt"].read_text().strip())
for task in summarise.as_completed():
    print(task.outputs["summary.csv"].read_text(), end="")
