"""CUDA's driver API, through NVIDIA's cuda-bindings, with kernels that NVRTC builds."""
