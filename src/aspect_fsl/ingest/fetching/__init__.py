"""Ingest by workers that fetch each picture from where it lies: a feed, a bucket, or for Ray a folder."""
