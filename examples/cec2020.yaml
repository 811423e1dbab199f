# Modelled on the IHBA paper's experiment: CEC2020's ten functions in ten dimensions.
# The budget is 500 iterations of 30 individuals, but counted in evaluations, so a method that
# evaluates twice per iteration (IHBA, ECWGEO) gets half as many iterations.
#
#   hpo run examples/cec2020.yaml
name: cec2020
problems: [cec2020/d10]
optimizers: [ihba, bas, ecwgeo, dbo, hba, geo, pso, qpso, woa, gwo, sabo, de]
budget: 15000
seeds: 30
