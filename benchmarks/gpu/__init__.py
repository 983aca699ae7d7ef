"""The Vulkan check and benchmark. Only `build` may import what needs the compiler."""
