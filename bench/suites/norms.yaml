title: Black-box attacks in three norms
experiments:
  - kind: black-box
    settings: {method: [orig, c1, lotos]}
    # At the paper's 0.04, l2 and l1 attacks break next to nothing.
    variants:
      - {norm: linf, eps: [0.04, 0.008]}
      - {norm: l2, eps: [0.04, 0.5]}
      - {norm: l1, eps: [0.04, 12]}
    outputs:
      - name: table-8
        title: "LOTOS Table 8: by norm"
        metrics: [one_minus_t_rate, black_box_accuracy]
        rows: [metric, model]
        columns: [norm, eps]
