"""`report.html` and the leaderboard."""
