"""The comparison of two folders, and what it shares with monitoring."""
