title: White-box attacks on the whole ensemble
settings: {method: [orig, c1, lotos]}
experiments:
  - kind: white-box
    # In pixel units the paper's 0.04 breaks nearly everything.
    settings: {eps: [0.04, 0.008], attack: [pgd, autoattack, mora, cascade], costly: true}
    outputs:
      - name: table-12
        title: "LOTOS Table 12: robust accuracy by attack"
        metrics: [robust_accuracy]
        rows: [eps, model]
        columns: [attack]
