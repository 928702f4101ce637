"""Which values and branches threads agree on, and the checks and reports that follow from it."""

PASSES = {
    "vyre-check-barriers": "barriers:CheckBarriersPass",
    "vyre-mark-uniform": "mark:MarkUniformPass",
    "vyre-uniformity": "mark:AnnotateUniformityPass",
}
