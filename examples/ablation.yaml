# Which of IHBA's and ECWGEO's strategies help? Each entry turns one off.
# With all of them off, they are HBA and GEO.
#
#   hpo run examples/ablation.yaml
name: ablation
problems: [cec2020/d10]
optimizers:
  - ihba
  - {name: ihba, oas: false}
  - {name: ihba, sbas: false}
  - {name: ihba, memdms: false}
  - {name: ihba, mirror: false}
  - hba
  - ecwgeo
  - {name: ecwgeo, chaos: false}
  - {name: ecwgeo, predation: false}
  - geo
budget: 15000
seeds: 10
