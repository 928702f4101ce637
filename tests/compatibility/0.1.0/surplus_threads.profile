{"format": "vyre-profile-1", "digest": "e44e622787b963d90fb6435d87f6e74835741712c6ee5996b409c5fa7b9a7a1d", "sites": []}
