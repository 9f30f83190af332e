"""`launchlab advise`: where the time of one cell goes, its floor, and the way there."""
