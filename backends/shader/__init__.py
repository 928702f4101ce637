"""What the WGSL and SPIR-V backends share: the launch ABI, the legalisations and the device."""
