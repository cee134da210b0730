"""Quantities as text, with a prefix that suits their size."""


def scaled_text(value: float, unit: str) -> str:
    power = next((n for n in range(4) if value * 1000**n >= 1 or not value), 4)
    return f"{value * 1000**power:,.4g} {' munp'[power].strip()}{unit}"


def size_text(count: int) -> str:
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >> power:
            return f"{count / (1 << power):,.1f} {unit}"
    return f"{count} B"
