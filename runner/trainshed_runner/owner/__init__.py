"""The process that owns one replica's sandbox, log and exit status, so that the runner can come and go.

There is one for each replica, so it imports little: the standard library and psutil. It imports all of it at its start,
since an upgrade may then replace the files. Its files and its messages are a stored format.
"""
