"""A bar chart of wick's speed as a multiple of the best peer's."""

from html import escape

LABELS, BARS, ROW, TOP = 170, 480, 24, 44


def chart(title: str, ratios: dict[str, float]) -> str:
    unit, bottom = BARS / max([1, *ratios.values()]), TOP + ROW * len(ratios)
    parts = [
        f"<svg xmlns='http://www.w3.org/2000/svg' width='{LABELS + BARS + 60}' height='{bottom + 28}'",
        " font-family='sans-serif' font-size='13'>\n<rect width='100%' height='100%' fill='white'/>\n",
        f"<text x='{LABELS}' y='24' font-size='15'>{escape(title)}</text>\n",
    ]
    for place, (name, ratio) in enumerate(ratios.items()):
        y, colour = TOP + ROW * place, "#3b7dbb" if ratio >= 1 else "#d9822b"
        parts += [
            f"<text x='{LABELS - 8}' y='{y + 14}' text-anchor='end'>{escape(name)}</text>",
            f"<rect x='{LABELS}' y='{y}' width='{ratio * unit:.0f}' height='{ROW - 6}' fill='{colour}'/>",
            f"<text x='{LABELS + max(ratio, 1) * unit + 6:.0f}' y='{y + 14}'>{ratio:.1f}x</text>\n",
        ]
    even = f"{LABELS + unit:.0f}"
    parts += [
        f"<path d='M{even} {TOP - 6}V{bottom}' stroke='#444' stroke-dasharray='3'/>",
        f"<text x='{even}' y='{bottom + 16}' text-anchor='middle'>the best peer</text>\n</svg>\n",
    ]
    return "".join(parts)
