# The four optimizers beside TPE and random search, sized for a few minutes on two cores.
name: demo
problems:
  - {workload: analog-filter, budget: 18, seeds: 2}
  - cec2020/f1/d10
  - cec2020/f3/d10
  - cec2020/f5/d10
  - cec2020/f8/d10
optimizers: [ihba, bas, ecwgeo, dbo, tpe, random]
budget: 200
seeds: 10
