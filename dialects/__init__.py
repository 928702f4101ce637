"""vyre's dialects, what xDSL lacks of MLIR's, and the tables of types and operators."""
