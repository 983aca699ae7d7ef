"""The Vulkan check and benchmark. Only `build` and `count` may import what needs the compiler."""
