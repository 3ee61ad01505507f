:concurrency: 4
# By default, the first look at scheduled jobs comes after more than ten seconds.
:poll_interval_average: 1
