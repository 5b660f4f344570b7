def speed() -> None:
    pass
