"""The static leaderboard site and its exports."""
