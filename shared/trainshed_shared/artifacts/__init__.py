"""An artifact is an immutable set of files in the store: code, a dataset version or a job's output.

Files are cut into checksummed chunks, chunks are packed into objects, and a manifest says where each lies.
"""
