"""`launch.profile`: a launch's time on a named GPU, and why, from a sample of its blocks.

sampling.py runs the blocks. requests.py and caches.py work out what their accesses cost, and execution.py how often
each machine instruction ran. workload.py joins those, model.py turns them into time, and causes.py asks it what
mending each fault would save. The constants are in gpus/, and calibration.py measures them.
"""
