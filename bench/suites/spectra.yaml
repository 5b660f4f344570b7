title: Spectral norms and cross lengths during training
settings: {method: lotos, seeds: 1}
experiments:
  - kind: training
    settings: {mal: 0.5}
    outputs:
      - {name: figure-6, title: "LOTOS Figure 6: mal 0.5", form: spectra, metrics: [spectral_norm]}
  - kind: training
    settings: {mal: 0.01}
    outputs:
      - {name: figure-7, title: "LOTOS Figure 7: mal 0.01", form: spectra, metrics: [spectral_norm]}
