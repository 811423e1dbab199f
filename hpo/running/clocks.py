"""Each study's own time: its share of the time that passes while it has work under way."""

import time


class Clocks:
    """The clocks of the studies that share some workers. Together they run as fast as real time."""

    def __init__(self) -> None:
        self.load = 0
        """The jobs of all its studies."""
        self._per_job, self._read_at = 0.0, 0.0

    def start(self) -> None:
        """Let time count from now on. Waiting for the first worker is no study's time."""
        self._read_at = self._read_at or time.monotonic()

    def per_job(self) -> float:
        """The seconds that a study would have had by now with always one job."""
        if self._read_at:
            before, self._read_at = self._read_at, time.monotonic()
            self._per_job += (self._read_at - before) / max(self.load, 1)
        return self._per_job


class Clock:
    """One study's clock, which goes on from `seconds`."""

    def __init__(self, clocks: Clocks, seconds: float) -> None:
        self._clocks, self._seconds = clocks, seconds
        self._load, self._per_job = 0, clocks.per_job()

    def read(self) -> float:
        before, self._per_job = self._per_job, self._clocks.per_job()
        self._seconds += self._load * (self._per_job - before)
        return self._seconds

    def set_load(self, jobs: int) -> None:
        if jobs != self._load:
            self.read()
            self._clocks.load += jobs - self._load
            self._load = jobs
