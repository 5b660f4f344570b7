def leaderboard() -> None:
    pass
