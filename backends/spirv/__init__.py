"""SPIR-V, as assembly text and as the same module in binary, run on Vulkan."""

PASSES = {"vyre-convert-to-spirv": "convert:ConvertToSpirvPass"}
