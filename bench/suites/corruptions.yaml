title: Common corruptions
experiments:
  - kind: corruption
    settings: {method: [orig, c1, lotos]}
    outputs:
      - name: table-13
        title: "LOTOS Table 13: accuracy under twelve corruptions"
        metrics: [corruption_accuracy]
        columns: [corruption]
        only: {group: [paper]}
      - name: other-corruptions
        title: Accuracy under the other seven
        metrics: [corruption_accuracy]
        columns: [corruption]
        only: {group: [other]}
