"""Finds what the device at hand really computes."""


def device_profile(target: str, device: int = 0) -> str:
    """The path of the device's profile, or "" where the built-in one applies."""
    return ""
