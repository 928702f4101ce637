"""From `vyre.program` to `vyre.kernel`: validation, inlining, and variables to SSA."""

PASSES = {
    "vyre-lower": "lower:LowerPass",
    "vyre-validate": "lower:ValidatePass",
}
