title: How the clipping bound changes transfer
experiments:
  - kind: transfer
    settings: {method: [orig, c0.8, c1, c1.2, c1.5]}
    outputs:
      - name: figure-1
        title: "LOTOS Figure 1: tighter bounds, without batch norm"
        form: curves
        metrics: [member_accuracy, member_robust_if_correct, t_rate]
  - kind: transfer
    settings: {method: [orig, c0.8, c1, c1.2, c1.5], batch_norm: true}
    outputs:
      - name: figure-5
        title: "LOTOS Figure 5: tighter bounds on each convolution together with its batch norm"
        form: curves
        metrics: [member_accuracy, member_robust_if_correct, t_rate]
  - kind: black-box
    settings: {method: [orig, c1, lotos], surrogates: [orig, c0.8, c1, c1.2, c1.5]}
    outputs:
      - name: table-5
        title: "LOTOS Table 5: black-box attacks by the surrogate's bound"
        metrics: [one_minus_t_rate, black_box_accuracy]
        rows: [metric, surrogates]
        columns: [model]
