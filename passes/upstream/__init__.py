"""From MLIR's own dialects to `vyre.kernel`. `program.py` has the order of the passes."""

PASSES = {
    "vyre-convert-upstream": "convert:ConvertUpstreamPass",
    "vyre-lower-stencil": "stencil:LowerStencilPass",
    "vyre-structurize": "cfg:StructurizePass",
    "vyre-generalize": "generalize:GeneralizePass",
    "vyre-bufferize": "bufferize:BufferizePass",
    "vyre-lower-affine": "affine:LowerAffinePass",
    "vyre-inline-device-calls": "calls:InlineDeviceCallsPass",
    "vyre-fuse-elementwise": "fuse:FuseElementwisePass",
    "vyre-map-to-grid": "mapping.map:MapToGridPass",
    "vyre-outline-kernels": "outline:OutlineKernelsPass",
}
