"""The table of the ONNX file."""

from statistics import median

from tabulating import saved, table

FORMS = ("16 bits", "8 bits")


def onnx_file():
    every = saved("onnx_file")["figures"]["collections"]
    large, small = every["actions"], [each for name, each in every.items() if name != "actions"]
    count = sum(each["pictures"] for each in every.values())

    def share(key):
        return [f"{100 * sum(e[form][key] for e in every.values()) / count:.1f}" for form in FORMS]

    def most(key):
        return [f"{max(each[form][key] for each in every.values()):.0f}" for form in FORMS]

    def of_large(key):
        return [f"{large[form][key]:.0f}" for form in FORMS]

    small_ms = [f"{median(each[form]['ms'] for each in small):.0f}" for form in FORMS]
    stock_ms = f"{median(each['stock_ms'] for each in small):.0f}"
    rows = [
        ["file, MB", *most("mb"), ""],
        ["exporting, s", *most("export_seconds"), ""],
        ["peak memory with 12 megapixels, MB", *of_large("peak_mb"), ""],
        ["without `draft`, MB", *of_large("peak_in_full_mb"), ""],
        ["a small picture, ms", *small_ms, stock_ms],
        ["a JPEG of 12 megapixels, ms", *of_large("ms"), f"{large['stock_ms']:.0f}"],
        [f"same label as `model.predict`, % of {count}", *share("as_predict"), ""],
        [
            f"same label as `model.predict` without `draft`, of {large['pictures']} large JPEGs",
            *of_large("in_full_as_predict"),
            "",
        ],
    ]
    return table(["", "default", "`--int8`", "stock SigLIP in torch"], rows, "onnx_file")
