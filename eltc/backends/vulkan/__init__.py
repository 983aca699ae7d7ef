"""The back end for GPUs, through IREE's vulkan-spirv."""
