{"format": "vyre-profile-1", "digest": "6b923ecd2ccd7f977c11af19e6f18f8105cc59e652ce4761998c5016adc75f6c", "sites": []}
