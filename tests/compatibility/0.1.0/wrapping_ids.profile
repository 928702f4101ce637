{"format": "vyre-profile-1", "digest": "0072a084acd412182a0f9f0b2f7651503b25792353e902da97ef35639fdc2c8c", "sites": []}
