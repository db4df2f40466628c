"""Run notebooks: settings, the result cache, the manifest, the runner and publishing."""

# This package stores and schedules results but does not compute them, so its code is in no cache key.
AFFECTS_RESULTS = False
