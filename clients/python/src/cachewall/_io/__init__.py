"""Reaching Redis, from threads or from asyncio. Nothing here knows the cache's rules."""
