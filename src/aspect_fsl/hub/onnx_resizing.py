"""What `read_pixels` does to a decoded picture, as ONNX operators.

It is written by hand, since torch cannot export sizes that are rounded from a picture's proportions.
"""

import onnx_ir as ir

from aspect_fsl.model.configuration_aspect_ctm import AspectCTMConfig

# On bytes, this is Pillow's filter to within one level of 255. Floats would take four times the memory.
PILLOW = "antialias = 1, exclude_outside = 1, cubic_coeff_a = -0.5"


def _resized(name: str, mode: str, shape: str) -> str:
    """One side at a time, with bytes in between.

    As in Pillow 13, the height goes first only if it shrinks, and by over twice as much as the width.
    """
    return f"""
        {name}_cuts = Sub(shape, {shape})
        {name}_height_cut = Gather({name}_cuts, one)
        {name}_width_cut = Gather({name}_cuts, two)
        {name}_twice = Mul({name}_width_cut, two)
        {name}_bar = Max({name}_twice, zero)
        {name}_is_tall = Greater({name}_height_cut, {name}_bar)
        {name}_axis = Where({name}_is_tall, one, two)
        {name}_is_first = Equal(axes, {name}_axis)
        {name}_halfway = Where({name}_is_first, {shape}, shape)
        {name}_half = Resize<mode = "{mode}", {PILLOW}>(batch, , , {name}_halfway)
        {name}_bytes = Resize<mode = "{mode}", {PILLOW}>({name}_half, , , {shape})
        {name} = Cast<to = 1>({name}_bytes)
    """


def _resizing(config: AspectCTMConfig, opset: int) -> ir.Graph:
    size, background = config.image_size, ", ".join(map(str, config.background))
    squeezed = _resized("squeezed", "linear", "square") if config.squeezed else ""
    text = f"""
    <ir_version: 10, opset_import: ["": {opset}]>
    resizing (uint8[height, width, 3] image) => (float[1, {size}, {size}, ?] pixels) {{
        zero = Constant<value_ints = [0]>()
        one = Constant<value_ints = [1]>()
        two = Constant<value_ints = [2]>()
        three = Constant<value_ints = [3]>()
        size = Constant<value_ints = [{size}]>()
        square = Constant<value_ints = [1, {size}, {size}, 3]>()
        axes = Constant<value_ints = [0, 1, 2, 3]>()
        background = Constant<value = float[3] {{{background}}}>()

        batch = Unsqueeze(image, zero)
        shape = Shape(batch)
        sides = Shape<end = 2>(image)
        stretched = Mul(sides, size)
        longest = ReduceMax(sides)
        numerators = Cast<to = 11>(stretched)
        denominator = Cast<to = 11>(longest)
        exact = Div(numerators, denominator)
        rounded = Round(exact)
        whole = Cast<to = 7>(rounded)
        fitted_sides = Max(whole, one)
        fitted_shape = Concat<axis = 0>(one, fitted_sides, three)
        {_resized("fitted", "cubic", "fitted_shape")}

        margins = Sub(square, fitted_shape)
        before = Div(margins, two)
        after = Sub(margins, before)
        pads = Concat<axis = 0>(before, after)
        # Pad takes one number, and the background is a colour.
        lowered = Sub(fitted, background)
        padded = Pad(lowered, pads)
        framed = Add(padded, background)
        {squeezed}
        pixels = Concat<axis = 3>(framed{", squeezed" * config.squeezed})
    }}
    """
    return ir.from_onnx_text(text).graph


def prepend_resizing(graph: ir.Graph, config: AspectCTMConfig) -> None:
    """Have a graph of pixels from 0 to 255, (1, size, size, 3 or 6), take an `image` of any size."""
    front, pixels = _resizing(config, graph.opset_imports[""]), graph.inputs.pop()
    nodes, last = list(front), front.outputs.pop()
    graph.inputs.append(front.inputs.pop())
    front.remove(nodes)
    for value in (each for node in nodes for each in node.outputs):
        value.name = f"resizing.{value.name}"
    for node in nodes:
        node.name = node.outputs[0].name
    last.shape = pixels.shape
    graph.insert_before(graph[0], nodes)
    ir.convenience.replace_all_uses_with(pixels, last)
