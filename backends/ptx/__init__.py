"""PTX for NVIDIA GPUs, launched through CuPy."""

PASSES = {
    "vyre-convert-to-ptx": "convert:ConvertToPtxPass",
    "vyre-ptx-exact-floats": "floats:ExactFloatsPass",
    "vyre-ptx-place-memory": "memory:PlaceMemoryPass",
    "vyre-ptx-widen-products": "products:WidenProductsPass",
}
