title: Black-box attacks at several radii
experiments:
  - kind: black-box
    settings: {method: [orig, c1, lotos], eps: [0.008, 0.02, 0.04, 0.08]}
    outputs:
      - name: table-9
        title: "LOTOS Table 9: by radius"
        metrics: [one_minus_t_rate, black_box_accuracy]
        rows: [metric, model]
        columns: [eps]
