title: What more members bring
experiments:
  - kind: black-box
    variants:
      - {method: [orig, c1], members: [1, 3, 9]}
      - {method: lotos, members: [3, 9]}
    outputs:
      - name: table-2
        title: "LOTOS Table 2: black-box attacks by the number of members"
        metrics: [one_minus_t_rate, relative_gain, black_box_accuracy]
        rows: [metric, model]
        columns: [members]
