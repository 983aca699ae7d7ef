"""Programs that compute one element: the primitives, and all the numerics written over them."""
