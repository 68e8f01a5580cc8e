"""The rules of reading, writing and locking, written once for threads and asyncio."""
