"""From a graph and its operands' shapes to MLIR.

`plan` runs the stages that depend on shapes: unfold, layout, nest, stages, schedule, generalize.
`emit` runs those that depend on structure alone: decompose, legalize, linearize. `render` fills the templates.
"""
