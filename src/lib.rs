//! cachewall: a Redis module that keeps a database alive behind a cache.

pub mod domain;
