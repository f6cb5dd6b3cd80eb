"""Running a suite: plan, work, collect, publish."""
