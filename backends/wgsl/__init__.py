"""WGSL text, run through wgpu."""

PASSES = {"vyre-convert-to-wgsl": "convert:ConvertToWgslPass"}
