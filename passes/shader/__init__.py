PASSES: dict[str, str] = {}
