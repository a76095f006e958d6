"""Measuring and cutting text."""

BYTES_PER_TOKEN = 4


def size_of(text: str) -> int:
    """UTF-8 bytes, which follow token counts across scripts far better than characters do."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def cut_notice(characters: int) -> str:
    return f"\n[... {characters:,} characters cut ...]\n"


def cut_middle(text: str, room: int) -> str:
    """Keep about `room` bytes from the two ends, and say how much was left out."""
    if len(text) <= room and size_of(text) <= room:
        return text
    sample = text[: room // 2 + 1] + text[-(room // 2 + 1) :]
    half = room * len(sample) // size_of(sample) // 2
    if 2 * half >= len(text):
        return text
    return text[:half] + cut_notice(len(text) - 2 * half) + text[len(text) - half :]


def sendable(text: str) -> str:
    """Escape lone surrogates, which no HTTP client can encode."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
